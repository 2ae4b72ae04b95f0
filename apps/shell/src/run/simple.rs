//! Simple commands: assignments, and words that name a function, a built-in or a program.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::mem;

use super::launch::Placement;
use super::{Flow, Meaning, Shadowed, Shell, Stop};
use crate::expand;
use crate::state::Status;
use crate::syntax::{Command, Quote, Redirection, Word};

impl Shell {
    /// Expands a command, and gives its words to `run` with its redirections and variables in force.
    pub(super) fn simple<T: From<Status>>(
        &mut self,
        assignments: &[(String, Word)],
        words: &[Word],
        redirections: &[Redirection],
        run: impl FnOnce(&mut Self, &[String]) -> Flow<T>,
    ) -> Flow<T> {
        self.substitution = Status::SUCCESS;
        let words = expand::fields(self, words)?;
        // Assignments last unless there is a command for them.
        let mut shadowed = Shadowed::new();
        let assigned = self.assign(assignments, (!words.is_empty()).then_some(&mut shadowed));
        let flow = assigned.and_then(|()| {
            if self.state.options.trace {
                self.trace(assignments, &words);
            }
            match words.as_slice() {
                [] => self.redirected(redirections, |shell| Ok(shell.substitution.into())),
                [only] if only == "exec" => self.redirect(redirections).map(T::from),
                _ => self.redirected(redirections, |shell| run(shell, &words)),
            }
        });
        self.restore(shadowed);
        flow
    }

    fn assign(
        &mut self,
        assignments: &[(String, Word)],
        mut shadowed: Option<&mut Shadowed>,
    ) -> Flow<()> {
        for (name, word) in assignments {
            let value = expand::text(self, word)?;
            if let Some(shadowed) = &mut shadowed {
                shadowed.push((name.clone(), self.state.variables.get(name).cloned()));
            }
            self.state.set(name, value).exported |= shadowed.is_some();
        }
        Ok(())
    }

    fn restore(&mut self, shadowed: Shadowed) {
        for (name, variable) in shadowed.into_iter().rev() {
            match variable {
                Some(variable) => self.state.variables.insert(name, variable),
                None => self.state.variables.remove(&name),
            };
        }
    }

    #[cold]
    fn trace(&self, assignments: &[(String, Word)], words: &[String]) {
        let value = |name| Quote(self.state.get(name).unwrap_or_default());
        let assignments =
            assignments.iter().map(|(name, _)| alloc::format!("{name}={}", value(name)));
        let shown: Vec<_> =
            assignments.chain(words.iter().map(|word| Quote(word).to_string())).collect();
        self.tell(format_args!("+ {}", shown.join(" ")));
    }

    /// Runs whatever the first word means, and waits for it.
    pub fn call(&mut self, words: &[String]) -> Flow {
        self.call_as(self.meaning(words.first().map_or(":", String::as_str)), words)
    }

    pub fn call_as(&mut self, meaning: Meaning, words: &[String]) -> Flow {
        let arguments = words.get(1..).unwrap_or_default();
        match meaning {
            Meaning::Function(body) => self.function(&body, arguments),
            Meaning::Builtin(builtin) => builtin.call(self, arguments),
            Meaning::Program => self.start_program(words, Placement::FOREGROUND).wait(self),
        }
    }

    fn function(&mut self, body: &Command, arguments: &[String]) -> Flow {
        let outer =
            (mem::replace(&mut self.state.arguments, arguments.into()), mem::take(&mut self.loops));
        self.locals.push(Shadowed::new());
        let flow = self.command(body);
        let shadowed = self.locals.pop().unwrap_or_default();
        self.restore(shadowed);
        (self.state.arguments, self.loops) = outer;
        match flow {
            Err(Stop::Return(status)) => Ok(status),
            flow => flow,
        }
    }
}
