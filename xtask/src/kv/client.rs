//! A Redis client that can pipeline.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, bail, ensure};

/// A reply as the strings, numbers and lines in it, in order. Nil is none, and an error starts
/// with `-`.
pub type Words = Vec<Vec<u8>>;

pub struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let output = BufWriter::with_capacity(64 << 10, stream.try_clone()?);
        Ok(Self { input: BufReader::new(stream), output })
    }

    /// Queues a command: words that spaces part, and then perhaps one of any bytes.
    pub fn send(&mut self, line: &str, last: Option<&[u8]>) -> Result<()> {
        let words = line.split(' ').map(str::as_bytes).chain(last);
        write!(self.output, "*{}\r\n", words.clone().count())?;
        for word in words {
            write!(self.output, "${}\r\n", word.len())?;
            self.output.write_all(word)?;
            self.output.write_all(b"\r\n")?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.output.flush()?)
    }

    /// Sends what is queued, and waits for the next reply.
    pub fn receive(&mut self) -> Result<Words> {
        self.flush()?;
        let (mut words, mut left) = (Words::new(), 1);
        while left > 0 {
            let mut line = String::new();
            self.input.read_line(&mut line)?;
            let line = line.strip_suffix("\r\n").ok_or(std::io::Error::other("the reply ends"))?;
            left -= 1;
            match line.split_at_checked(1).context("a reply's line is empty")? {
                ("$" | "*", "-1") => {}
                ("*", count) => left += count.parse::<usize>()?,
                ("$", len) => {
                    let mut word = vec![0; len.parse()?];
                    self.input.read_exact(&mut word)?;
                    self.input.read_exact(&mut [0; 2])?;
                    words.push(word);
                }
                ("+" | ":", text) => words.push(text.into()),
                ("-", _) => words.push(line.into()),
                _ => bail!("{line:?} is not a reply"),
            }
        }
        Ok(words)
    }

    /// Waits for the next reply, and gives its words with spaces between them.
    pub fn receive_text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.receive()?.join(&b' ')).into_owned())
    }

    pub fn call(&mut self, line: &str) -> Result<Words> {
        self.send(line, None)?;
        self.receive()
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        self.send(line, None)?;
        self.receive_text()
    }

    pub fn expect(&mut self, line: &str, expected: &str) -> Result<()> {
        let reply = self.text(line)?;
        ensure!(reply == expected, "{line} gave {reply:?}, not {expected:?}");
        Ok(())
    }
}
