//! Usage: tokio-shop PORT WORKERS. A server of one-line requests, some of which keep their worker.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, io, thread};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

static PRICE: Mutex<u64> = Mutex::new(1);

#[inline(never)]
fn reload_prices() -> u64 {
    let price = PRICE.lock().unwrap();
    thread::sleep(Duration::from_secs(1));
    *price
}

#[inline(never)]
fn rank_products() -> u64 {
    let start = Instant::now();
    let mut rank = 1;
    while start.elapsed() < Duration::from_secs(1) {
        rank = (1..10_000).fold(rank, |sum, n| (sum * 31 + n) % 1_000_003);
    }
    rank
}

async fn serve(stream: TcpStream) -> io::Result<()> {
    let mut requests = BufReader::new(stream).lines();
    while let Some(request) = requests.next_line().await? {
        let answer = match request.as_str() {
            "reload_prices" => reload_prices(),
            "rank_products" => rank_products(),
            _ => *PRICE.lock().unwrap(),
        };
        requests.get_mut().write_all(format!("{answer}\n").as_bytes()).await?;
    }
    Ok(())
}

async fn accept(port: u16) -> io::Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

fn main() -> io::Result<()> {
    let number = |index| env::args().nth(index).unwrap().parse::<u16>().unwrap();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(number(2).into()).enable_all().build()?.block_on(accept(number(1)))
}
