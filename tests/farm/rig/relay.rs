//! A TCP relay that keeps a copy of all that a workstation sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Relay {
    pub url: String,
    pub sent: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    pub fn to(address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (address, sent) = (address.to_owned(), Arc::new(Mutex::new(Vec::new())));
        let record = sent.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&address) else { continue };
                let (back_from, back_to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
                let record = record.clone();
                std::thread::spawn(move || pump(near, far, &record));
                std::thread::spawn(move || pump(back_from, back_to, &Mutex::default()));
            }
        });
        Self { url, sent }
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, record: &Mutex<Vec<u8>>) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 16_384];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        record.lock().unwrap().extend(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
