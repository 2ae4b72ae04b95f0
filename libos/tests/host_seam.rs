//! The library OS runs on the host, against whatever plays its DTU. Here that is a kernel which
//! can only allocate and revoke.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use skerry::Error;
use skerry::abi::dtu::{Arrival, Command, Header, Source, Ticket};
use skerry::abi::syscall::{Reply, Syscall};
use skerry::abi::{self, Label, PeId, Selector, VirtAddr, wire};
use skerry::cap::{Capability, MemCap};
use skerry::sys::host::{self, Host};

/// Each capability's bytes, and whether it is active.
type Table = BTreeMap<Selector, (Vec<u8>, bool)>;

#[derive(Clone, Default)]
struct TinyKernel(Rc<RefCell<Table>>);

impl TinyKernel {
    fn syscall(&self, call: Syscall) -> abi::Result<Reply> {
        let mut table = self.0.borrow_mut();
        match call {
            Syscall::Allocate { into, bytes } => {
                _ = table.insert(into, (vec![0; bytes as usize], false))
            }
            Syscall::Activate { cap } => table.get_mut(&cap).ok_or(abi::Error::Revoked)?.1 = true,
            Syscall::Revoke { cap, .. } => _ = table.remove(&cap),
            other => panic!("unexpected {other:?}"),
        }
        Ok(Reply::Done)
    }

    /// Moves one byte, as a DTU may move fewer than it is asked to.
    fn access(
        &self,
        endpoint: Selector,
        offset: u64,
        access: impl FnOnce(&mut u8),
    ) -> abi::Result<usize> {
        let mut table = self.0.borrow_mut();
        let Some((bytes, true)) = table.get_mut(&endpoint) else {
            return Err(abi::Error::Inactive);
        };
        access(&mut bytes[offset as usize]);
        Ok(1)
    }
}

impl Host for TinyKernel {
    fn execute(
        &mut self,
        command: Command,
        outbox: &[u8],
        inbox: &mut dyn FnMut(Header, &[u8]),
    ) -> abi::Result<u64> {
        let Command::Call { endpoint: Selector::SYSCALL, slot, .. } = command else {
            panic!("unexpected {command:?}")
        };
        let mut reply = [0; 8];
        let len = wire::encode(&self.syscall(wire::decode(outbox)?), &mut reply)?;
        let (source, arrival) = (Source::call(slot), Arrival::Reply);
        inbox(
            Header {
                label: Label(0),
                ticket: Ticket(0),
                len: len as u16,
                sender: PeId(0),
                source,
                arrival,
            },
            &reply[..len],
        );
        Ok(0)
    }

    fn read(&mut self, endpoint: Selector, offset: u64, buffer: &mut [u8]) -> abi::Result<usize> {
        self.access(endpoint, offset, |byte| buffer[0] = *byte)
    }

    fn write(&mut self, endpoint: Selector, offset: u64, bytes: &[u8]) -> abi::Result<usize> {
        self.access(endpoint, offset, |byte| *byte = bytes[0])
    }

    fn load(&mut self, _: VirtAddr, _: &mut [u8]) {
        panic!("nothing is mapped")
    }

    fn store(&mut self, _: VirtAddr, _: &[u8]) {
        panic!("nothing is mapped")
    }

    fn startup(&self) -> &'static [u8] {
        &[]
    }
}

#[test]
fn a_capability_is_activated_on_use_and_revoked_on_drop() -> skerry::Result<()> {
    let kernel = TinyKernel::default();
    host::attach(kernel.clone());

    let (memory, mut bytes) = (MemCap::allocate(16)?, [0; 3]);
    memory.write(4, b"abc")?;
    memory.read(5, &mut bytes)?;
    assert_eq!(&bytes, b"bc\0");

    // A stale handle keeps its selector, so it never reaches a newer capability.
    drop(memory.grant());
    let newer = MemCap::allocate(16)?;
    assert_eq!(memory.read(0, &mut bytes), Err(Error::REVOKED));
    drop(memory);
    assert_eq!(kernel.0.borrow().len(), 1);
    drop(newer);
    assert!(kernel.0.borrow().is_empty());
    Ok(())
}
