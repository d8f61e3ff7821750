// Usage: go-shop PORT. An HTTP server whose requests share a lock.
package main

import (
	"crypto/sha256"
	"log"
	"net/http"
	"os"
	"sync"
	"time"
)

var index sync.Mutex
var digest [sha256.Size]byte

func browse(reply http.ResponseWriter, _ *http.Request) {
	index.Lock()
	defer index.Unlock()
	reply.Write(digest[:])
}

func rebuildIndex(http.ResponseWriter, *http.Request) {
	index.Lock()
	defer index.Unlock()
	for start := time.Now(); time.Since(start) < time.Second; {
		digest = sha256.Sum256(digest[:])
	}
}

func refreshIndex(http.ResponseWriter, *http.Request) {
	index.Lock()
	defer index.Unlock()
	time.Sleep(time.Second)
}

func checkStock(reply http.ResponseWriter, request *http.Request) {
	answer, err := http.Head("http://" + request.FormValue("peer"))
	if err != nil {
		log.Fatal(err)
	}
	reply.WriteHeader(answer.StatusCode)
}

func main() {
	http.HandleFunc("/browse", browse)
	http.HandleFunc("/rebuildIndex", rebuildIndex)
	http.HandleFunc("/refreshIndex", refreshIndex)
	http.HandleFunc("/checkStock", checkStock)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
