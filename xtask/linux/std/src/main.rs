//! Counts words in threads, through files, a child process and a socket.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

fn main() -> io::Result<()> {
    if env::args().len() > 1 {
        let text = io::read_to_string(io::stdin())?;
        return write!(io::stdout(), "{}", text.to_uppercase());
    }

    fs::create_dir_all("words/of/threads")?;
    let counts = Mutex::new(BTreeMap::new());
    thread::scope(|scope| {
        for number in 1..=8 {
            let counts = &counts;
            scope.spawn(move || {
                let path = format!("words/of/threads/{number}");
                fs::write(&path, "word ".repeat(number * 1000)).unwrap();
                thread::sleep(Duration::from_millis(5));
                let words = fs::read_to_string(&path).unwrap().split_whitespace().count();
                counts.lock().unwrap().insert(number, words);
            });
        }
    });
    println!("{:?}", counts.lock().unwrap());
    println!("{} bytes copied", fs::copy("words/of/threads/8", "words/copy")?);
    println!("{} files", fs::read_dir("words/of/threads")?.count());
    fs::remove_dir_all("words")?;
    println!("{:?}", fs::metadata("words").map(drop).map_err(|error| error.kind()));

    let (sender, receiver) = mpsc::channel::<()>();
    println!("{:?}", receiver.recv_timeout(Duration::from_millis(10)));
    std::panic::set_hook(Box::new(|_| {}));
    println!("panicked: {}", thread::spawn(move || panic!("{sender:?}")).join().is_err());

    let mut command = Command::new(env::current_exe()?);
    let mut child = command.arg("shout").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(b"from a child")?;
    let output = child.wait_with_output()?;
    println!("{}: {}", String::from_utf8_lossy(&output.stdout), output.status);

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let bytes: usize = lines.take_while(|line| line != "end").map(|line| line.len()).sum();
        writeln!(stream, "{bytes} bytes came over TCP")
    });
    client.write_all(("a line\n".repeat(20_000) + "end\n").as_bytes())?;
    print!("{}", io::read_to_string(client)?);
    server.join().unwrap()
}
