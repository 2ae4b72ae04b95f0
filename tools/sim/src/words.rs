//! Calls, replies, messages and capabilities in words.
//!
//! A VPE is called by the number of its PE, and a capability by its holder and its selector.

use std::fmt::{Display, Formatter, Result};

use skerry_abi::object::Object;
use skerry_abi::syscall::{Answer, Direction, Notice, Reply, Scope, Syscall, Verdict};
use skerry_core::{Ask, Message, Outcome};

use crate::Capability;

pub struct Words<'a, T>(pub &'a T);

impl Display for Words<'_, Capability> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let (pe, kind) = (self.0.key.pe(), self.0.object.kind());
        match (self.0.selector, self.0.object) {
            (Some(selector), Object::Vpe(vpe)) => {
                write!(f, "VPE {pe}'s handle #{selector} to VPE {}", vpe.pe())
            }
            (Some(selector), _) => write!(f, "VPE {pe}'s {kind} #{selector}"),
            (None, Object::Vpe(_)) => write!(f, "VPE {pe}'s life"),
            (None, _) => write!(f, "the loan of the kernel on PE {pe}"),
        }
    }
}

impl Display for Words<'_, Syscall> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self.0 {
            Syscall::Allocate { into, bytes } => write!(f, "allocate {bytes} bytes as #{into}"),
            Syscall::Derive { from, into, .. } => write!(f, "derive #{into} from #{from}"),
            Syscall::Activate { cap } => write!(f, "activate #{cap}"),
            Syscall::Describe { cap } => write!(f, "describe #{cap}"),
            Syscall::Revoke { cap, scope: Scope::Whole } => write!(f, "revoke #{cap}"),
            Syscall::Revoke { cap, .. } => write!(f, "revoke the children of #{cap}"),
            Syscall::CreateReceiveGate { into, .. } => write!(f, "create receive gate #{into}"),
            Syscall::CreateSendGate { gate, into, .. } => {
                write!(f, "create send gate #{into} to #{gate}")
            }
            Syscall::Register { name, gate, into } => {
                write!(f, "serve name #{name} on #{gate} as #{into}")
            }
            Syscall::CreateSession { parent, into, .. } => {
                write!(f, "create session #{into} under #{parent}")
            }
            Syscall::Map { memory: Some(memory), into, .. } => {
                write!(f, "map #{memory} as #{into}")
            }
            Syscall::Map { into, .. } => write!(f, "reserve addresses as #{into}"),
            Syscall::Split { mapping, into, .. } => write!(f, "split #{into} off #{mapping}"),
            Syscall::Protect { mapping, access } => write!(f, "protect #{mapping} as {access}"),
            Syscall::Obtain { via, into, .. } => write!(f, "obtain #{into} through #{via}"),
            Syscall::Delegate { via, cap, .. } => write!(f, "delegate #{cap} through #{via}"),
            Syscall::Listen { answer: None } => f.write_str("listen"),
            Syscall::Listen { answer: Some(ref answer) } => {
                write!(f, "{}, and listen", Words(answer))
            }
            Syscall::Answer(ref answer) => Words(answer).fmt(f),
            Syscall::CreateVpe { into, group, .. } => {
                write!(f, "create a VPE in group {group} as #{into}")
            }
            Syscall::Give { vpe, cap, into, .. } => {
                write!(f, "give #{cap} to the VPE behind #{vpe} as its #{into}")
            }
            Syscall::Start { vpe, .. } => write!(f, "start the VPE behind #{vpe}"),
            Syscall::Exit { .. } => f.write_str("exit"),
            Syscall::Inspect { group, .. } => write!(f, "inspect group {group}"),
            Syscall::Shutdown { .. } => f.write_str("shut down"),
            #[allow(unreachable_patterns)]
            ref other => write!(f, "{other:?}"),
        }
    }
}

impl Display for Words<'_, Answer> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let client = self.0.exchange.pe();
        match self.0.verdict {
            Verdict::Decline => write!(f, "decline VPE {client}"),
            Verdict::Give { cap, .. } => write!(f, "let VPE {client} have #{cap}"),
            Verdict::Accept { into } => write!(f, "accept from VPE {client} as #{into}"),
        }
    }
}

impl Display for Words<'_, skerry_abi::Result<Reply>> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self.0 {
            Err(error) => write!(f, "failed: {error}"),
            Ok(Reply::Exchanged { moved: Some(kind), .. }) => write!(f, "exchanged {kind}"),
            Ok(Reply::Exchanged { .. }) => f.write_str("declined"),
            Ok(Reply::Created(vpe)) => write!(f, "created VPE {}", vpe.pe()),
            Ok(Reply::Notice(Notice::Exchange { exchange, direction, .. })) => {
                let verb = if direction == Direction::Obtain { "obtain" } else { "delegate" };
                write!(f, "VPE {} wants to {verb}", exchange.pe())
            }
            Ok(Reply::Notice(Notice::Closed(label))) => write!(f, "session {label} closed"),
            Ok(Reply::Notice(Notice::Exited(vpe, status))) => {
                write!(f, "VPE {} {status}", vpe.pe())
            }
            Ok(_) => f.write_str("done"),
        }
    }
}

impl Display for Words<'_, Message> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.0 {
            Message::Request { id, ask } => {
                let ask = match ask {
                    Ask::Obtain { .. } => "obtain",
                    Ask::Delegate { .. } => "delegate",
                    Ask::Borrow { .. } => "borrow",
                    Ask::Give { .. } => "give",
                    Ask::CreateVpe { .. } => "create a VPE",
                    Ask::Start { .. } => "start a VPE",
                    _ => "inspect",
                };
                write!(f, "{ask} for VPE {}", id.pe())
            }
            Message::Outcome { id, outcome } => {
                write!(f, "outcome for VPE {}: ", id.pe())?;
                match outcome {
                    Outcome::Linked { .. } => f.write_str("linked"),
                    Outcome::Reserved { .. } | Outcome::Created { .. } => f.write_str("reserved"),
                    Outcome::Done(reply) => Words(&Ok(*reply)).fmt(f),
                    Outcome::Failed(error) => Words(&Err(*error)).fmt(f),
                    Outcome::Cancelled => f.write_str("cancelled"),
                }
            }
            Message::Cancel { id } => write!(f, "cancel for VPE {}", id.pe()),
            Message::Commit { child } => write!(f, "commit {child}"),
            Message::Abort { child } => write!(f, "abort {child}"),
            Message::Revoke(keys) => write!(f, "revoke {keys:?}"),
            Message::Unlink(keys) => write!(f, "unlink {keys:?}"),
            Message::Exited { life, status } => write!(f, "VPE {} {status}", life.pe()),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}
