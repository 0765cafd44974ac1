//! HTTP servers in memory: a bucket that misbehaves on demand, and GitHub Actions' cache, which
//! cannot be had outside GitHub.

use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub struct Call {
    pub method: String,
    /// With the query.
    pub path: String,
    /// In lower case.
    pub headers: String,
    body: Vec<u8>,
}

pub enum Reply {
    Status(u16, Vec<u8>),
    Reset,
    Silence,
}

/// Returns the URL. `answer` gets it too.
fn serve(answer: impl Fn(&str, Call) -> Reply + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let own = url.clone();
    let answer = Arc::new(move |call| answer(&own, call));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || converse(stream, &*answer));
        }
    });
    url
}

fn converse(stream: TcpStream, answer: &dyn Fn(Call) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let (words, headers) = (Vec::from_iter(head.split(' ')), head.to_lowercase());
        let length =
            headers.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        match answer(Call { method: words[0].into(), path: words[1].into(), headers, body }) {
            Reply::Status(code, body) => {
                let head = format!("HTTP/1.1 {code} X\r\ncontent-length: {}\r\n\r\n", body.len());
                (&stream).write_all(&[head.as_bytes(), &body].concat())?;
            }
            Reply::Reset => return Ok(()),
            Reply::Silence => {}
        }
    }
}

type Fault = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;

/// Nobody may list it, so it denies an object that is not there, as S3 does.
pub struct Bucket {
    pub url: String,
    pub state: Arc<Mutex<BucketState>>,
}

#[derive(Default)]
pub struct BucketState {
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The method and the path of each request.
    pub calls: Vec<String>,
    fault: Option<Fault>,
}

impl Bucket {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(BucketState::default()));
        let shared = state.clone();
        let endpoint = serve(move |_, call| {
            let mut state = shared.lock().unwrap();
            state.calls.push(format!("{} {}", call.method, call.path));
            if let Some(reply) = state.fault.as_mut().and_then(|fault| fault(&call)) {
                return reply;
            }
            if call.method == "PUT" {
                state.objects.insert(call.path, call.body);
                return Reply::Status(200, Vec::new());
            }
            state.objects.get(&call.path).map_or_else(denied, |it| Reply::Status(200, it.clone()))
        });
        let url = format!("s3://bucket?endpoint={endpoint}&region=test&disable_ec2_metadata=true");
        Self { url, state }
    }

    pub fn misbehave(&self, fault: impl FnMut(&Call) -> Option<Reply> + Send + 'static) {
        self.state.lock().unwrap().fault = Some(Box::new(fault));
    }

    pub fn manifests(&self) -> usize {
        self.state.lock().unwrap().objects.keys().filter(|it| it.ends_with(".manifest")).count()
    }
}

pub fn denied() -> Reply {
    Reply::Status(403, "<Error><Code>AccessDenied</Code></Error>".into())
}

#[derive(Message)]
struct GitHubRequest {
    #[prost(string, tag = "2")]
    key: String,
}

#[derive(Message)]
struct GitHubAnswer {
    #[prost(bool, tag = "1")]
    ok: bool,
    #[prost(string, tag = "2")]
    url: String,
}

/// As GitHub documents it: a key is written once, and a lookup gives the newest that starts as asked.
/// Returns its URL, and the number of requests so far.
pub fn github_cache(token: &'static str) -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let entries = Mutex::new(Vec::<(String, Vec<u8>)>::new());
    let url = serve(move |own, call| {
        counter.fetch_add(1, Ordering::SeqCst);
        let mut entries = entries.lock().unwrap();
        if let Some(blob) = call.path.strip_prefix("/blobs/") {
            let content = &mut entries[blob.split('?').next().unwrap().parse::<usize>().unwrap()].1;
            if call.method == "GET" {
                return Reply::Status(200, content.clone());
            }
            *content = call.body;
            return Reply::Status(201, Vec::new());
        }
        if !call.headers.contains(&format!("bearer {token}")) {
            return Reply::Status(401, Vec::new());
        }
        let key = GitHubRequest::decode(&call.body[..]).unwrap().key;
        let number = match call.path.rsplit('/').next().unwrap() {
            "CreateCacheEntry" if entries.iter().any(|it| it.0 == key) => {
                return Reply::Status(409, Vec::new());
            }
            "CreateCacheEntry" => {
                entries.push((key, Vec::new()));
                Some(entries.len() - 1)
            }
            _ => entries.iter().rposition(|it| it.0.starts_with(&key) && !it.1.is_empty()),
        };
        let url = number.map(|number| format!("{own}/blobs/{number}?sig=x")).unwrap_or_default();
        Reply::Status(200, GitHubAnswer { ok: number.is_some(), url }.encode_to_vec())
    });
    (url, requests)
}
