//! Built-ins that decide what runs next.

use core::mem;

use super::{count, owned};
use crate::manual::Arguments;
use crate::run::{Flow, Shell, Stop};
use crate::state::Status;
use crate::syntax::{Line, Text};

pub fn source(shell: &mut Shell, arguments: &Arguments) -> Flow {
    let (path, words) = (arguments.operands[0], &arguments.operands[1..]);
    let script = match skerry::fs::read(path) {
        Ok(script) => script,
        Err(error) => return Err(shell.abort(format_args!("source: {path}: {error}"))),
    };
    let outer_arguments =
        (!words.is_empty()).then(|| mem::replace(&mut shell.state.arguments, owned(words)));
    let outer = (shell.context.script.replace(path.into()), shell.context.line);
    let flow = shell.deeper(|shell| shell.run_source(&mut Text(&script), Line(0)));
    (shell.context.script, shell.context.line) = outer;
    if let Some(outer_arguments) = outer_arguments {
        shell.state.arguments = outer_arguments;
    }
    match flow {
        Err(Stop::Return(status)) => Ok(status),
        flow => flow,
    }
}

pub fn eval(shell: &mut Shell, arguments: &Arguments) -> Flow {
    let (text, before) = (arguments.operands.join(" "), shell.context.line.previous());
    shell.deeper(|shell| shell.run_source(&mut Text(text.as_bytes()), before))
}

pub fn exec(shell: &mut Shell, arguments: &Arguments) -> Flow {
    Err(Stop::Exit(shell.deeper(|shell| shell.call(&owned(&arguments.operands)))?))
}

pub fn leave_loops(shell: &mut Shell, arguments: &Arguments) -> Flow {
    skip(shell, "break", arguments, Stop::Break)
}

pub fn repeat_loop(shell: &mut Shell, arguments: &Arguments) -> Flow {
    skip(shell, "continue", arguments, Stop::Continue)
}

fn skip(shell: &Shell, name: &str, arguments: &Arguments, stop: fn(usize) -> Stop) -> Flow {
    match count(shell, name, arguments, 1)? {
        0 => Err(shell.abort(format_args!("{name}: loops count from 1"))),
        _ if shell.loops == 0 => Ok(shell.fail(format_args!("{name}: not in a loop"))),
        loops => Err(stop(loops.min(shell.loops))),
    }
}

pub fn leave_function(shell: &mut Shell, arguments: &Arguments) -> Flow {
    Err(Stop::Return(status(shell, "return", arguments)?))
}

pub fn exit(shell: &mut Shell, arguments: &Arguments) -> Flow {
    Err(Stop::Exit(status(shell, "exit", arguments)?))
}

/// As in other shells, only a number's low eight bits count.
fn status(shell: &Shell, name: &str, arguments: &Arguments) -> Flow {
    arguments.operands.first().map_or(Ok(shell.state.status), |operand| {
        let number = operand.parse::<i64>().map(|number| Status(number as u8));
        number.map_err(|_| shell.abort(format_args!("{name}: `{operand}` is not a status")))
    })
}
