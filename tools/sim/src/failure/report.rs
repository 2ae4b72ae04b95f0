//! A failure in words, trees and a Mermaid sequence diagram. It is made by replaying the steps.

use std::fmt::{self, Display, Formatter};

use skerry_abi::control::Control;
use skerry_abi::syscall::{Answer, Syscall};
use skerry_abi::{GroupId, Key, Note, PeId, Selector, VpeId};

use super::Failure;
use crate::system::Observation;
use crate::words::Words;
use crate::{Capability, Shape, Step, World};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Party {
    Kernel(GroupId),
    Vpe(PeId),
}

impl Party {
    /// Its name in the diagram's source.
    fn id(self) -> String {
        match self {
            Self::Kernel(group) => format!("K{group}"),
            Self::Vpe(pe) => format!("V{pe}"),
        }
    }
}

impl Display for Party {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Kernel(group) => write!(f, "kernel {group}"),
            Self::Vpe(pe) => write!(f, "VPE {pe}"),
        }
    }
}

#[derive(Default)]
struct Story {
    /// For each step, what was done and what that did.
    steps: Vec<(String, Vec<String>)>,
    /// From whom to whom, and what. A note has the same party at both ends.
    arrows: Vec<(Party, Party, String)>,
    /// The capabilities that came, changed or went.
    touched: Vec<Key>,
}

impl Story {
    fn tell(&mut self, before: &World, after: &World, step: &Step, seen: &[Observation]) {
        let (kernel, headline) = match *step {
            Step::Call(pe, ref call) => return self.program(pe, format!("calls: {}", Words(call))),
            Step::Answer { service, client, verdict, then_listen } => {
                let exchange = Key::new(VpeId::new(client, 0), skerry_abi::object::Kind::System, 0);
                let answer = Answer { exchange, verdict, note: Note::EMPTY };
                let listen = Syscall::Listen { answer: Some(answer) };
                let call = if then_listen { listen } else { Syscall::Answer(answer) };
                return self.program(service, format!("calls: {}", Words(&call)));
            }
            Step::Garble(pe, ref bytes) => return self.program(pe, format!("calls: {bytes:02x?}")),
            Step::Send(pe, gate) => {
                return self.program(pe, format!("sends on #{gate}, and sleeps"));
            }
            Step::Reply(pe, gate) => {
                return self.program(pe, format!("replies to a call on #{gate}"));
            }
            Step::Crash(pe) => return self.program(pe, "crashes".into()),
            Step::Take(group) => (group, "takes a call"),
            Step::Deliver { to, .. } => (to, "takes a message"),
            Step::Credit(group) => (group, "gets a credit back"),
            Step::Work(group) => (group, "goes on with its work"),
            Step::Expire(group) => (group, "sees a deadline pass"),
        };
        let kernel = Party::Kernel(kernel);
        let mut headline = format!("{kernel} {headline}");
        let mut effects = Vec::new();
        let name = |key: Key| {
            let cap = before.judge.model.get(key).or(after.judge.model.get(key));
            cap.map_or(format!("{key}"), |cap| format!("{} ({key})", Words(cap)))
        };
        for observation in seen {
            let note = match *observation {
                Observation::Took { caller, ref call, .. } => {
                    let call = call.as_ref().map_or("nonsense".into(), |it| Words(it).to_string());
                    headline += &format!(" from VPE {}: {call}", caller.pe());
                    self.arrows.push((Party::Vpe(caller.pe()), kernel, call));
                    continue;
                }
                Observation::Received(ref flight) => {
                    let message = Words(&*flight.message).to_string();
                    headline += &format!(" from kernel {}: {message}", flight.from);
                    self.arrows.push((Party::Kernel(flight.from), kernel, message));
                    continue;
                }
                Observation::Sent(ref flight) => {
                    effects.push(format!("to kernel {}: {}", flight.to, Words(&*flight.message)));
                    continue;
                }
                Observation::Replied { pe, ref reply, .. } => {
                    effects.push(format!("to VPE {pe}: {}", Words(reply)));
                    self.arrows.push((kernel, Party::Vpe(pe), Words(reply).to_string()));
                    continue;
                }
                Observation::Faulted(vpe) => format!("VPE {} has crashed", vpe.pe()),
                Observation::Expired(_) => "a deadline passes".into(),
                Observation::Controlled(Control::Stop { pe }) => format!("stops VPE {pe}"),
                Observation::Controlled(Control::Invalidate { pe, endpoint }) => {
                    format!("invalidates endpoint {endpoint} of VPE {pe}")
                }
                Observation::Listed(info) => format!("{} appears", name(self.touch(info.key))),
                Observation::Changed(info) if info.revoking => {
                    format!("{} is being revoked", name(self.touch(info.key)))
                }
                Observation::Unlisted(key) => format!("{} is deleted", name(self.touch(key))),
                _ => continue,
            };
            self.arrows.push((kernel, kernel, note.clone()));
            effects.push(note);
        }
        self.steps.push((headline, effects));
    }

    fn program(&mut self, pe: PeId, what: String) {
        self.steps.push((format!("VPE {pe} {what}"), Vec::new()));
    }

    fn touch(&mut self, key: Key) -> Key {
        self.touched.push(key);
        key
    }

    /// Draws the trees that the steps touch. One of init's is drawn only down to what they touch.
    fn trees(&self, f: &mut Formatter, world: &World, involved: &[Key]) -> fmt::Result {
        let model = &world.judge.model;
        let shown = |cap: &Capability| {
            let within = model.lineage(cap.key).any(|above| self.touched.contains(&above.key));
            within || involved.contains(&cap.key)
        };
        let is_root = |cap: &Capability| cap.parent.is_none_or(|it| model.get(it).is_none());
        let roots = world.capabilities().filter(|cap| is_root(cap) && shown(cap));
        let mut stack: Vec<_> = roots.map(|root| (root, 1)).collect();
        if stack.is_empty() {
            return writeln!(f, "  (none)");
        }
        stack.reverse();
        while let Some((cap, depth)) = stack.pop() {
            let (pe, key) = (cap.key.pe(), cap.key);
            let (indent, group) = ("  ".repeat(depth), world.group_of(pe));
            write!(f, "{indent}{} ({key}) at kernel {group}", Words(cap))?;
            let active = cap.selector.is_some_and(|it: Selector| world.endpoint_works(pe, it));
            for (holds, remark) in [
                (!cap.usable, "being revoked"),
                (active, "endpoint works"),
                (cap.parent.is_some() && is_root(cap), "its parent is gone"),
            ] {
                if holds {
                    write!(f, ", {remark}")?;
                }
            }
            writeln!(f)?;
            let children = world.capabilities().filter(|it| it.parent == Some(key) && shown(it));
            let at = stack.len();
            stack.extend(children.map(|child| (child, depth + 1)));
            stack[at..].reverse();
        }
        Ok(())
    }

    fn diagram(&self, f: &mut Formatter, world: &World, last: &str) -> fmt::Result {
        let mut parties: Vec<_> = self.arrows.iter().flat_map(|&(a, b, _)| [a, b]).collect();
        parties.sort_by_key(|&party| match party {
            Party::Kernel(group) => (group, party),
            Party::Vpe(pe) => (world.group_of(pe), party),
        });
        parties.dedup();
        writeln!(f, "```mermaid\nsequenceDiagram")?;
        for party in &parties {
            writeln!(f, "    participant {} as {party}", party.id())?;
        }
        for (from, to, text) in &self.arrows {
            let (source, target, text) = (from.id(), to.id(), escape(text));
            match to {
                _ if from == to => writeln!(f, "    Note over {source}: {text}")?,
                Party::Kernel(_) => writeln!(f, "    {source}->>{target}: {text}")?,
                Party::Vpe(_) => writeln!(f, "    {source}-->>{target}: {text}")?,
            }
        }
        if let (Some(left), Some(right)) = (parties.first(), parties.last()) {
            writeln!(f, "    Note over {},{}: {}", left.id(), right.id(), escape(last))?;
        }
        writeln!(f, "```")
    }
}

/// Writes all that Mermaid could take for syntax as an entity code.
fn escape(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " ',.()[]".contains(c);
    text.chars().map(|c| if plain(c) { c.into() } else { format!("#{};", u32::from(c)) }).collect()
}

impl Display for Failure {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (violation, trace) = (self.violation(), self.trace());
        let Shape { kernels, window, nodes_per_step, keys_per_message, .. } = trace.shape;
        writeln!(f, "{violation}\n")?;
        writeln!(
            f,
            "Kernels: {kernels}. Window: {window}. Nodes to a step: {nodes_per_step}. \
             Keys to a message: {keys_per_message}.\n\
             A VPE is called by the number of its PE, and #N is a selector.\n"
        )?;
        let Ok(mut run) = trace.scene(self.0.rules) else {
            return writeln!(f, "It happens while the scene is set.");
        };
        let (first, mut story) = (run.world.clone(), Story::default());
        for step in &trace.steps {
            let before = run.world.clone();
            let ruling = run.step(step.clone());
            story.tell(&before, &run.world, step, &run.seen);
            if ruling.is_err() {
                run.world.judge.model.catch_up(&run.seen);
                break;
            }
        }
        let last = run.world;
        let lineages = |world: &World| -> Vec<Key> {
            let model = &world.judge.model;
            story.touched.iter().flat_map(|&key| model.lineage(key)).map(|cap| cap.key).collect()
        };
        let involved = [lineages(&first), lineages(&last)].concat();

        writeln!(f, "Before:")?;
        story.trees(f, &first, &involved)?;
        writeln!(f, "\nSteps:")?;
        for (number, (headline, effects)) in (1..).zip(&story.steps) {
            writeln!(f, "{number:>4}. {headline}")?;
            effects.iter().try_for_each(|effect| writeln!(f, "        {effect}"))?;
        }
        writeln!(f, "\nAfter:")?;
        story.trees(f, &last, &involved)?;
        writeln!(f)?;
        story.diagram(f, &last, &format!("{} is violated", violation.invariant))
    }
}
