// Usage: java Shop PORT LIVE_OBJECTS. An HTTP server that answers with the ID of the serving thread.

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

public class Shop {
    static final Object prices = new Object();
    static final ReentrantLock keys = new ReentrantLock();
    static Object[] live;
    static long visits;

    static void callBackend() {
        try {
            Thread.sleep(1000);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void reloadPrices() {
        synchronized (prices) {
            callBackend();
        }
    }

    static void rotateKeys() {
        keys.lock();
        callBackend();
        keys.unlock();
    }

    static void browse() {
        synchronized (prices) {
            visits++;
        }
        keys.lock();
        keys.unlock();
    }

    static void handle(HttpExchange exchange) throws IOException {
        switch (exchange.getRequestURI().getPath()) {
            case "/collect" -> System.gc();
            case "/reloadPrices" -> reloadPrices();
            case "/rotateKeys" -> rotateKeys();
            default -> browse();
        }
        Path thread = Files.readSymbolicLink(Path.of("/proc/thread-self"));
        byte[] body = thread.getFileName().toString().getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        live = new Object[Integer.parseInt(arguments[1])];
        Arrays.setAll(live, index -> new int[1]);
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        HttpServer server = HttpServer.create(address, 0);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.createContext("/", Shop::handle);
        server.start();
    }
}
