//! A TCP relay that keeps a copy of all that a workstation sends, and can hold back the answers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

pub struct Relay {
    pub url: String,
    pub sent: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    pub fn to(address: &str) -> Self {
        Self::delaying(address, Duration::ZERO)
    }

    pub fn delaying(address: &str, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (address, sent) = (address.to_owned(), Arc::new(Mutex::new(Vec::new())));
        let record = sent.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&address) else { continue };
                let (back_from, back_to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
                let record = record.clone();
                std::thread::spawn(move || pump(near, far, &record, Duration::ZERO));
                std::thread::spawn(move || pump(back_from, back_to, &Mutex::default(), round_trip));
            }
        });
        Self { url, sent }
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, record: &Mutex<Vec<u8>>, delay: Duration) {
    let (sender, pieces) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::spawn(move || -> io::Result<()> {
        to.set_nodelay(true)?;
        for (due, piece) in pieces {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 16_384];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        record.lock().unwrap().extend(&buffer[..length]);
        if sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
            return;
        }
    }
}
