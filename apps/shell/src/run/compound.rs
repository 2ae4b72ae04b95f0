//! Conditions, loops and the other commands that hold commands.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;

use super::subshell::Work;
use super::{Flow, Shell, Stop};
use crate::expand;
use crate::state::Status;
use crate::syntax::{Body, Command, List, Word};

impl Shell {
    /// Runs a command in this shell, and waits for it.
    pub(super) fn command(&mut self, command: &Command) -> Flow {
        self.context.line = command.line;
        match &command.body {
            Body::Simple { assignments, words } => {
                self.simple(assignments, words, &command.redirections, Self::call)
            }
            body => self.redirected(&command.redirections, |shell| {
                shell.deeper(|shell| shell.compound(body))
            }),
        }
    }

    fn compound(&mut self, body: &Body) -> Flow {
        match body {
            Body::Simple { assignments, words } => self.simple(assignments, words, &[], Self::call),
            Body::Braces(list) => self.list(list),
            Body::Subshell(list) => self.parentheses(list),
            Body::If { branches, otherwise } => self.conditional(branches, otherwise),
            Body::Loop { until, condition, body } => {
                self.repeat(body, |shell| Ok(shell.holds(condition)? != *until))
            }
            Body::For { variable, words, body } => self.iterate(variable, words.as_deref(), body),
            Body::Case { subject, arms } => self.select(subject, arms),
            Body::Function { name, body } => {
                self.state.functions.insert(name.clone(), body.clone());
                Ok(Status::SUCCESS)
            }
            Body::On { group, command } => self.elsewhere(group, command),
        }
    }

    // Out of line, so that its copy of the state is not in every level's frame.
    #[inline(never)]
    fn parentheses(&mut self, list: &List) -> Flow {
        self.isolated(|shell| shell.list(list))
    }

    fn holds(&mut self, condition: &List) -> Flow<bool> {
        self.testing(true, |shell| shell.list(condition)).map(Status::success)
    }

    fn conditional(&mut self, branches: &[(List, List)], otherwise: &List) -> Flow {
        for (condition, branch) in branches {
            if self.holds(condition)? {
                return self.list(branch);
            }
        }
        self.list(otherwise)
    }

    fn iterate(&mut self, variable: &str, words: Option<&[Word]>, body: &List) -> Flow {
        let mut values = match words {
            Some(words) => expand::fields(self, words)?.into_iter(),
            None => self.state.arguments.clone().into_iter(),
        };
        let assign = |shell: &mut Self, value: String| _ = shell.state.set(variable, value);
        self.repeat(body, |shell| Ok(values.next().map(|value| assign(shell, value)).is_some()))
    }

    /// Runs `body` for as long as `again` says.
    fn repeat(&mut self, body: &List, mut again: impl FnMut(&mut Self) -> Flow<bool>) -> Flow {
        let mut status = Status::SUCCESS;
        self.loops += 1;
        let flow = loop {
            match again(self).and_then(|again| again.then(|| self.list(body)).transpose()) {
                Ok(Some(latest)) => status = latest,
                Ok(None) => break Ok(status),
                Err(Stop::Continue(1)) => status = Status::SUCCESS,
                Err(Stop::Break(1)) => break Ok(Status::SUCCESS),
                Err(Stop::Continue(loops)) => break Err(Stop::Continue(loops - 1)),
                Err(Stop::Break(loops)) => break Err(Stop::Break(loops - 1)),
                Err(stop) => break Err(stop),
            }
        };
        self.loops -= 1;
        flow
    }

    fn select(&mut self, subject: &Word, arms: &[(Vec<Word>, List)]) -> Flow {
        let subject = expand::text(self, subject)?;
        for (patterns, list) in arms {
            for pattern in patterns {
                if expand::pattern(self, pattern)?.matches(&subject) {
                    return self.list(list);
                }
            }
        }
        Ok(Status::SUCCESS)
    }

    #[inline(never)]
    fn elsewhere(&mut self, group: &Word, command: &Rc<Command>) -> Flow {
        let group = expand::text(self, group)?;
        let Some(placement) = self.placement_in(&group) else { return Ok(Status::USAGE) };
        self.start_subshell(Work::Command(command.clone()), placement).wait(self)
    }
}
