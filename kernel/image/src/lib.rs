//! The kernel program: what arrives at its DTU becomes an event, and effects become commands.

#![no_std]

extern crate alloc;

use alloc::vec::Vec;
use core::mem::replace;

use skerry_abi::boot::KernelBoot;
use skerry_abi::control::{Control, LINK_ENDPOINT, MAX_ZERO_BYTES, SYSCALL_ENDPOINT, link_to};
use skerry_abi::dtu::{Arrival, Mailbox, Source, Sources, Ticket};
use skerry_abi::inspect::Usage;
use skerry_abi::syscall::{Reply, Syscall};
use skerry_abi::{Error, GroupId, PeId, Result, Span, Time, VpeId, wire};
use skerry_core::{Config, Event, Fabric, Kernel, Message};
use skerry_sys::{self as sys, Port};

const SYSCALLS: Source = Source::endpoint(SYSCALL_ENDPOINT);
const LINKS: Source = Source::endpoint(LINK_ENDPOINT);

/// Runs the kernel of the group that the start-up block names.
pub fn run() -> ! {
    let boot: KernelBoot = wire::decode(sys::startup()).expect("the fabric wrote a start-up block");
    #[cfg(guest)]
    sys::guest::heap::fix_size(boot.heap_bytes);
    let kernel = &mut Kernel::new(&boot, Config::for_heap(boot.heap_bytes));
    let dtu = &mut Dtu {
        main: Port::open(Mailbox::Main),
        spare: Port::open(Mailbox::Spare),
        unsent: Unsent::Nothing,
        held: Vec::new(),
    };

    handle_rare(kernel, dtu, &Event::Boot);
    loop {
        let mut deadline = Time::NEVER;
        if let Some(next) = kernel.next_deadline() {
            let now = sys::now();
            if next <= now {
                handle_rare(kernel, dtu, &Event::Clock(now));
                continue;
            }
            deadline = next;
        }
        if kernel.has_work() {
            // A long revoke shares the vCPU with the PEs whose calls it serves in between.
            dtu.flush();
            sys::yield_now();
            deadline = Time::ZERO;
        }
        match dtu.send_and_wait(deadline) {
            Ok(()) => handle_arrival(kernel, dtu),
            Err(_) => handle_rare(kernel, dtu, &Event::Work),
        }
    }
}

/// The large events are unpacked where they lie, since a move costs as much as that does.
#[inline(always)]
fn handle_arrival(kernel: &mut Kernel, dtu: &mut Dtu) {
    let header = dtu.main.header();
    let sender = VpeId(header.label.0);
    match (header.source, header.arrival) {
        (SYSCALLS, Arrival::Call) => {
            let call = Ok(Syscall::Exit { code: 0 });
            let mut event = Event::Syscall { caller: sender, ticket: header.ticket, call };
            if let Event::Syscall { call, .. } = &mut event
                && let Ok(place) = call
                && let Err(error) = dtu.main.unpack_over(place)
            {
                *call = Err(error);
            }
            kernel.handle(dtu, &event);
        }
        (SYSCALLS, Arrival::Fault) => {
            let fault = dtu.main.decode().expect("the fabric wrote it");
            handle_rare(kernel, dtu, &Event::Fault { vpe: sender, fault });
        }
        // A one-way system call could not be told that it failed, so it is not carried out.
        (SYSCALLS, _) => handle_rare(kernel, dtu, &Event::Work),
        (LINKS, _) => {
            let from = GroupId(header.label.0 as u8);
            let mut event = Event::Message { from, message: Message::Ready };
            if let Event::Message { message, .. } = &mut event {
                dtu.main.unpack_over(message).expect("a kernel wrote it");
            }
            kernel.handle(dtu, &event);
        }
        _ => {
            dtu.send_held();
            handle_rare(kernel, dtu, &Event::Credit);
        }
    }
}

#[inline(never)]
fn handle_rare(kernel: &mut Kernel, dtu: &mut Dtu, event: &Event) {
    kernel.handle(dtu, event);
}

struct Dtu {
    main: Port,
    spare: Port,
    unsent: Unsent,
    /// The messages that found their window full, at most one for each link. Nothing passes them.
    held: Vec<(GroupId, Vec<u8>)>,
}

/// The latest reply or message stays in the main outbox, so that it can leave with the next wait.
#[derive(Clone, Copy)]
enum Unsent {
    Nothing,
    Reply { ticket: Ticket, len: u16 },
    Message { to: GroupId, len: u16 },
}

impl Dtu {
    #[inline(always)]
    fn send_and_wait(&mut self, deadline: Time) -> Result<()> {
        let sources = Sources::of(SYSCALLS) | LINKS | Source::CREDIT;
        match replace(&mut self.unsent, Unsent::Nothing) {
            Unsent::Nothing => self.main.wait(sources, deadline),
            Unsent::Reply { ticket, len } => {
                self.main.reply_wait(ticket, len.into(), sources, deadline)
            }
            Unsent::Message { to, len } => {
                let result = self.main.send_wait(link_to(to), len.into(), sources, deadline);
                match result {
                    Ok(()) | Err(Error::TimedOut | Error::Interrupted) => {}
                    Err(error) => self.hold(to, len, error),
                }
                result
            }
        }
    }

    #[inline(always)]
    fn flush(&mut self) {
        if !matches!(self.unsent, Unsent::Nothing) {
            self.send_now();
        }
    }

    #[inline(never)]
    fn send_now(&mut self) {
        match replace(&mut self.unsent, Unsent::Nothing) {
            Unsent::Nothing => {}
            // It fails only if the caller has been stopped.
            Unsent::Reply { ticket, len } => drop(self.main.reply(ticket, len.into())),
            Unsent::Message { to, len } => {
                if let Err(error) = self.main.send(link_to(to), len.into(), Time::ZERO) {
                    self.hold(to, len, error);
                }
            }
        }
    }

    /// Keeps the message in the main outbox until a credit comes.
    #[cold]
    fn hold(&mut self, to: GroupId, len: u16, error: Error) {
        assert_eq!(error, Error::NotSent, "the link to kernel {to} failed");
        self.held.push((to, self.main.both().1[..len.into()].to_vec()));
    }

    #[cold]
    fn send_held(&mut self) {
        for (to, bytes) in core::mem::take(&mut self.held) {
            let len = self.main.stage(&bytes).expect("it came from there") as u16;
            self.unsent = Unsent::Message { to, len };
            self.send_now();
        }
    }

    #[inline(always)]
    fn command(&mut self, control: &Control) {
        if let Err(error) = self.spare.control(control) {
            refused(error);
        }
    }
}

#[cold]
fn refused(error: Error) -> ! {
    panic!("the fabric refused a command: {error}")
}

impl Fabric for Dtu {
    #[inline(always)]
    fn reply(&mut self, ticket: Ticket, reply: &Result<Reply>) {
        self.flush();
        self.unsent = Unsent::Reply { ticket, len: self.main.pack(reply) as u16 };
    }

    #[inline(never)]
    fn try_send(&mut self, to: GroupId, message: &Message) -> bool {
        self.flush();
        if self.held.iter().any(|&(full, _)| full == to) {
            return false;
        }
        self.unsent = Unsent::Message { to, len: self.main.pack(message) as u16 };
        true
    }

    #[cfg(guest)]
    fn heap_bytes(&self) -> u64 {
        sys::guest::heap::used_bytes()
    }

    #[inline(always)]
    fn control(&mut self, control: Control) {
        let Control::Zero { pages } = control else { return self.command(&control) };
        for start in (pages.start..pages.end()).step_by(MAX_ZERO_BYTES as usize) {
            self.command(&Control::Zero {
                pages: Span::new(start, MAX_ZERO_BYTES.min(pages.end() - start)),
            });
        }
    }

    fn usage(&mut self, pe: PeId) -> Usage {
        self.command(&Control::Activity { pe });
        self.spare.decode().expect("the fabric wrote it")
    }
}
