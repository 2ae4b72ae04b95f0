//! The kernel program: what arrives at its DTU becomes an event, and effects become commands.

#![no_std]

use skerry_abi::boot::KernelBoot;
use skerry_abi::control::{Control, LINK_ENDPOINT, MAX_ZERO_BYTES, SYSCALL_ENDPOINT, link_to};
use skerry_abi::dtu::{Arrival, Mailbox, Source, Sources, Ticket};
use skerry_abi::inspect::Usage;
use skerry_abi::syscall::Reply;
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
    let mut kernel = Kernel::new(&boot, Config::for_heap(boot.heap_bytes));
    let mut dtu =
        Dtu { main: Port::open(Mailbox::Main), spare: Port::open(Mailbox::Spare), unsent: None };

    let mut event = Event::Boot;
    loop {
        kernel.handle(&mut dtu, &event);
        event = match kernel.next_deadline().map(|deadline| (deadline, sys::now())) {
            Some((deadline, now)) if deadline <= now => Event::Clock(now),
            _ if kernel.has_work() => {
                // A long revoke shares the vCPU with the PEs whose calls it serves in between.
                dtu.flush();
                sys::yield_now();
                dtu.next_event(Time::ZERO)
            }
            deadline => dtu.next_event(deadline.map_or(Time::NEVER, |(deadline, _)| deadline)),
        };
    }
}

struct Dtu {
    main: Port,
    spare: Port,
    /// The latest reply stays in the main outbox, so that it can leave with the next wait.
    unsent: Option<(Ticket, usize)>,
}

impl Dtu {
    #[inline(always)]
    fn next_event(&mut self, deadline: Time) -> Event {
        let sources = Sources::of(SYSCALLS) | LINKS | Source::CREDIT;
        let arrived = match self.unsent.take() {
            Some((ticket, len)) => self.main.reply_wait(ticket, len, sources, deadline),
            None => self.main.wait(sources, deadline),
        };
        let (port, header) = (&self.main, self.main.header());
        let sender = VpeId(header.label.0);
        match (header.source, header.arrival) {
            _ if arrived.is_err() => Event::Work,
            (SYSCALLS, Arrival::Call) => {
                Event::Syscall { caller: sender, ticket: header.ticket, call: port.unpack() }
            }
            (SYSCALLS, Arrival::Fault) => {
                Event::Fault { vpe: sender, fault: port.decode().expect("the fabric wrote it") }
            }
            // A one-way system call could not be told that it failed, so it is not carried out.
            (SYSCALLS, _) => Event::Work,
            (LINKS, _) => Event::Message {
                from: GroupId(header.label.0 as u8),
                message: port.unpack().expect("a kernel wrote it"),
            },
            _ => Event::Credit,
        }
    }

    fn flush(&mut self) {
        if let Some((ticket, len)) = self.unsent.take() {
            // It fails only if the caller has been stopped.
            let _ = self.main.reply(ticket, len);
        }
    }

    fn command(&mut self, control: &Control) {
        if let Err(error) = self.spare.control(control) {
            panic!("the fabric refused a command: {error}");
        }
    }
}

impl Fabric for Dtu {
    #[inline]
    fn reply(&mut self, ticket: Ticket, reply: &Result<Reply>) {
        self.flush();
        self.unsent = Some((ticket, self.main.pack(reply)));
    }

    fn try_send(&mut self, to: GroupId, message: &Message) -> bool {
        let len = self.spare.pack(message);
        match self.spare.send(link_to(to), len, Time::ZERO) {
            Ok(()) => true,
            Err(Error::NotSent) => false,
            Err(error) => panic!("the link to kernel {to} failed: {error}"),
        }
    }

    #[inline]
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
