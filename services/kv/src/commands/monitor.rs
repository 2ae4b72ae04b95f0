//! `MONITOR`: a line for every command that runs.

use alloc::format;
use alloc::string::String;

use super::error::Error;
use super::{Call, Context, Flags, Result, borrow, client, size_of_args};

pub fn start(call: &mut Call) -> Result {
    if call.context == Context::Transaction {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !call.session.is_monitor {
        call.session.is_monitor = true;
        call.data.server.monitors.push(call.session.id);
        call.reply.ok();
    }
    Ok(())
}

#[cold]
pub fn feed(call: &mut Call) {
    let secrets = match call.name() {
        "auth" => 1..usize::MAX,
        "hello" => {
            let option = call.args.iter().position(|word| word.eq_ignore_ascii_case(b"auth"));
            option.map_or(0..0, |option| option + 1..option + 3)
        }
        _ => 0..0,
    };
    let server = &mut *call.data.server;
    // A byte takes up to four, and a string that grows is there twice.
    let bytes = 12 * size_of_args(call.args);
    if server.commands.flags(call.command).contains(Flags::ADMIN)
        || borrow(bytes, call.args.len()).is_err()
    {
        return;
    }
    let [address, _] = client::addresses(call.session.peer);
    let (seconds, micros) = (server.time.as_secs(), server.time.subsec_micros());
    let mut line = format!("{seconds}.{micros:06} [{} {address}]", call.session.db.index());
    for (index, word) in call.args.iter().enumerate() {
        quote(&mut line, if secrets.contains(&index) { b"(redacted)" } else { word });
    }
    for id in server.monitors.clone() {
        server.deliver(id, |reply| reply.status(&line));
    }
}

fn quote(line: &mut String, word: &[u8]) {
    line.push_str(" \"");
    for byte in word {
        match byte {
            b'\'' => line.push('\''),
            7 => line.push_str("\\a"),
            8 => line.push_str("\\b"),
            _ => line.extend(byte.escape_ascii().map(char::from)),
        }
    }
    line.push('"');
}
