//! The codec's compartment. It is lent the two files for each step, and can reach nothing else.

use skerry::cep::Cep;
use skerry::cep::compartment::{Class, Compartment, FileObject};
use skerry::prelude::*;
use skerry::process::Command;
use skerry::time::Duration;

use super::format::{Job, Progress, Task};

/// A step takes well under a second.
const BUDGET: Duration = Duration::from_secs(60);

#[skerry::class]
trait Codec {
    fn begin(&mut self, task: Task) -> Result<()>;
    fn step(&mut self, input: &FileObject, output: &FileObject) -> Result<Progress>;
}

impl Codec for Option<Job> {
    fn begin(&mut self, task: Task) -> Result<()> {
        *self = Some(Job::new(task));
        Ok(())
    }

    fn step(&mut self, mut input: &FileObject, mut output: &FileObject) -> Result<Progress> {
        self.as_mut().ok_or(Error::InvalidInput)?.step(&mut input, &mut output)
    }
}

pub fn serve() -> Result<()> {
    CodecObject::serve(None)
}

/// Runs each file through a compartment that has seen no other.
pub struct Sandbox {
    cep: Cep,
    compartment: Compartment<CodecObject>,
    is_used: bool,
}

impl Sandbox {
    pub fn start() -> Result<Self> {
        let cep = Cep::connect("cep")?;
        let class = Class::new(&cep, &Command::new("/bin/cgzip"))?.budget(BUDGET);
        Ok(Self { compartment: class.instantiate(&cep.allocate(1)?)?, cep, is_used: false })
    }

    pub fn run(
        &mut self,
        task: Task,
        input: impl Read + 'static,
        output: impl Write + 'static,
    ) -> Result<Progress> {
        if core::mem::replace(&mut self.is_used, true) {
            self.compartment.reset()?;
        }
        let input = FileObject::reader(&self.cep, input)?;
        let output = FileObject::writer(&self.cep, output)?;
        self.compartment.begin(task)?;
        loop {
            match self.compartment.step(&input, &output)? {
                Progress::More => {}
                end => return Ok(end),
            }
        }
    }
}
