//! A client that keeps every detail of a reply, so that two replies can be compared.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// Each starts with its type byte. A null is a `Line`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Line(char, String),
    Bulk(char, Vec<u8>),
    Many(char, Vec<Reply>),
}

impl Reply {
    pub fn items(&self) -> &[Self] {
        if let Self::Many(_, items) = self { items } else { &[] }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Line(_, text) => text.clone(),
            Self::Bulk(_, bytes) => String::from_utf8_lossy(bytes).into(),
            Self::Many(..) => String::new(),
        }
    }

    /// A map's value.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.items().chunks(2).find(|pair| pair[0].text() == name).map(|pair| &pair[1])
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Line('-', _))
    }

    /// All strings in it, at any depth.
    pub fn strings(&self) -> Vec<&[u8]> {
        match self {
            Self::Bulk(_, bytes) => vec![bytes],
            _ => self.items().iter().flat_map(Self::strings).collect(),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(kind, text) => write!(f, "{kind}{text}"),
            Self::Bulk(kind, bytes) => write!(f, "{kind}\"{}\"", bytes.escape_ascii()),
            Self::Many(kind, items) => write!(f, "{kind}{items:?}"),
        }
    }
}

pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub struct Connection {
    reader: BufReader<Box<dyn Read>>,
    writer: Box<dyn Write>,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Self> {
        let (reader, writer): (Box<dyn Read>, Box<dyn Write>) = match address {
            Address::Tcp(address) => {
                let stream = TcpStream::connect(address)?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(PATIENCE)?;
                (Box::new(stream.try_clone()?), Box::new(stream))
            }
            Address::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(PATIENCE)?;
                (Box::new(stream.try_clone()?), Box::new(stream))
            }
        };
        Ok(Self { reader: BufReader::new(reader), writer })
    }

    pub fn send(&mut self, words: &[impl AsRef<str>]) -> Result<()> {
        let words = words.iter().map(AsRef::as_ref);
        let body: String = words.clone().map(|it| format!("${}\r\n{it}\r\n", it.len())).collect();
        Ok(self.writer.write_all(format!("*{}\r\n{body}", words.count()).as_bytes())?)
    }

    pub fn call(&mut self, words: &[impl AsRef<str>]) -> Result<Reply> {
        self.send(words)?;
        self.receive()
    }

    pub fn receive(&mut self) -> Result<Reply> {
        let mut line = Vec::new();
        self.reader.read_until(b'\n', &mut line).context("no reply came")?;
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else {
            anyhow::bail!("the connection ended after \"{}\"", line.escape_ascii())
        };
        let (kind, text) = (char::from(*kind), String::from_utf8_lossy(text));
        Ok(match (kind, text.parse::<usize>()) {
            ('$' | '=', Ok(len)) => {
                let mut bytes = vec![0; len + 2];
                self.reader.read_exact(&mut bytes)?;
                ensure!(bytes.split_off(len) == b"\r\n", "a string has no line end");
                Reply::Bulk(kind, bytes)
            }
            ('*' | '~' | '>' | '%', Ok(len)) => {
                let len = if kind == '%' { 2 * len } else { len };
                Reply::Many(kind, (0..len).map(|_| self.receive()).collect::<Result<_>>()?)
            }
            _ => Reply::Line(kind, text.into()),
        })
    }

    /// Sends bytes as they are, and gives all that comes back before the server closes.
    pub fn converse(mut self, bytes: &[u8]) -> Result<String> {
        self.writer.write_all(bytes)?;
        let mut answer = Vec::new();
        self.reader.read_to_end(&mut answer).context("the server did not close the connection")?;
        Ok(answer.escape_ascii().to_string())
    }
}
