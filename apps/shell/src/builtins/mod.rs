//! Commands that the shell runs itself. One table names them, describes them and calls them.

mod control;
mod processes;
mod queries;
mod variables;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::manual::Order::{First, Never};
use crate::manual::{Arguments, Flag, Manual, Refusal};
use crate::run::{Flow, Shell};
use crate::state::Status;

pub struct Builtin {
    pub manual: Manual,
    run: fn(&mut Shell, &Arguments) -> Flow,
}

const fn builtin(run: fn(&mut Shell, &Arguments) -> Flow, manual: Manual) -> Builtin {
    Builtin { manual, run }
}

pub const ECHO: Manual = Manual::new(
    "echo [WORD...]",
    "Print words; -n leaves out the line feed, -e reads \\n and the like",
)
.order(Never);
pub const TRUE: Manual = Manual::new("true [WORD...]", "Succeed").order(Never);
pub const FALSE: Manual = Manual::new("false [WORD...]", "Fail").order(Never);
pub const ON: Manual =
    Manual::new("on GROUP COMMAND...", "Run a command in a group, counted from 0").order(First);

#[rustfmt::skip]
pub const BUILTINS: &[Builtin] = &[
    builtin(processes::on, ON),
    builtin(processes::time, Manual::new("time COMMAND...", "Report how long a command or a pipeline takes").order(First)),
    builtin(processes::jobs, Manual::new("jobs", "List the background jobs")
        .flags(&[Flag::new("p", "ids", "print only their VPE ids")])),
    builtin(processes::wait, Manual::new("wait [JOB...]", "Wait for jobs, given as %NUMBER or a VPE id, or for all")),
    builtin(processes::kill, Manual::new("kill JOB...", "End jobs or VPEs, given as %NUMBER or an id from ps").order(Never)),
    builtin(variables::cd, Manual::new("cd [DIRECTORY]", "Change directory; - goes back to the last one")),
    builtin(queries::pwd, Manual::new("pwd", "Print the current directory")),
    builtin(queries::echo, ECHO),
    builtin(queries::printf, Manual::new("printf FORMAT [VALUE...]", "Print values with %s, %d, %x and the like").order(Never)),
    builtin(queries::test, Manual::new("test [EXPRESSION...]", "Compare text or numbers, or check a file").order(Never)),
    builtin(queries::bracket, Manual::new("[ [EXPRESSION...]", "The same as test, closed by ]").order(Never)),
    builtin(|_, _| Ok(Status::SUCCESS), TRUE),
    builtin(|_, _| Ok(Status::FAILURE), FALSE),
    builtin(|_, _| Ok(Status::SUCCESS), Manual::new(": [WORD...]", "Do nothing").order(Never)),
    builtin(queries::history, Manual::new("history [COUNT]", "List the lines typed so far")),
    builtin(queries::describe, Manual::new("type NAME...", "Say what a command's name means")),
    builtin(queries::command, Manual::new("command NAME...", "Run a command, passing over functions").order(First)
        .flags(&[Flag::new("v", "find", "print its name or path instead")])),
    builtin(variables::export, Manual::new("export [NAME[=VALUE]...]", "Pass variables on to programs, or list them")
        .flags(&[Flag::new("p", "print", "list them, as without a name")])),
    builtin(variables::unset, Manual::new("unset [NAME...]", "Forget variables")
        .flags(&[Flag::new("f", "functions", "forget functions instead")])),
    builtin(variables::local, Manual::new("local NAME[=VALUE]...", "Make variables last only until the function returns")),
    builtin(variables::read, Manual::new("read NAME...", "Read a line of input into variables")
        .flags(&[Flag::new("r", "raw", "keep backslashes"), Flag::new("p", "prompt TEXT", "show this first")])),
    builtin(variables::set, Manual::new("set [WORD...]", "Set $1 and on, or switch -e, -u, -x or -o pipefail").order(Never)),
    builtin(variables::shift, Manual::new("shift [COUNT]", "Drop the first arguments")),
    builtin(control::source, Manual::new("source FILE [ARGUMENT...]", "Run a script in this shell").order(First)),
    builtin(control::source, Manual::new(". FILE [ARGUMENT...]", "The same as source").order(First)),
    builtin(control::eval, Manual::new("eval [WORD...]", "Run words as a command line").order(Never)),
    builtin(control::exec, Manual::new("exec [COMMAND...]", "Run a command and exit, or keep redirections").order(First)),
    builtin(control::leave_loops, Manual::new("break [COUNT]", "Leave loops")),
    builtin(control::repeat_loop, Manual::new("continue [COUNT]", "Go on with a loop's next round")),
    builtin(control::leave_function, Manual::new("return [STATUS]", "Leave a function or a sourced script").order(Never)),
    builtin(control::exit, Manual::new("exit [STATUS]", "End the shell").order(Never)),
];

/// The descriptions alone, so that `help` need not link the shell.
pub const MANUALS: [Manual; BUILTINS.len()] = {
    let mut manuals = [TRUE; BUILTINS.len()];
    let mut index = 0;
    while index < manuals.len() {
        manuals[index] = BUILTINS[index].manual;
        index += 1;
    }
    manuals
};

impl Builtin {
    pub fn named(name: &str) -> Option<&'static Self> {
        let is_named = |synopsis: &str| {
            synopsis.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        BUILTINS.iter().find(|builtin| is_named(builtin.manual.synopsis) && !name.contains(' '))
    }

    pub fn call(&self, shell: &mut Shell, words: &[String]) -> Flow {
        match self.manual.parse(words) {
            Ok(arguments) => (self.run)(shell, &arguments),
            Err(Refusal::Help) => shell.print(self.manual.to_string()),
            Err(Refusal::Usage(message)) => Ok(shell.misuse(format_args!(
                "{}: {message}\n{}",
                self.manual.name(),
                self.manual.usage()
            ))),
        }
    }
}

/// The operands as words of another command.
fn owned(operands: &[&str]) -> Vec<String> {
    operands.iter().map(ToString::to_string).collect()
}

/// A built-in's only operand as a count, or `default`.
fn count(shell: &Shell, name: &str, arguments: &Arguments, default: usize) -> Flow<usize> {
    arguments.operands.first().map_or(Ok(default), |operand| {
        operand.parse().map_err(|_| shell.abort(format_args!("{name}: `{operand}` is not a count")))
    })
}

/// Does something for every operand, and fails if it failed for any.
fn each(
    shell: &mut Shell,
    arguments: &Arguments,
    mut run: impl FnMut(&mut Shell, &str) -> Flow,
) -> Flow {
    arguments.operands.iter().try_fold(Status::SUCCESS, |earlier, operand| {
        run(shell, operand).map(|status| if status.success() { earlier } else { status })
    })
}
