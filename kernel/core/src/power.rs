//! Starting and stopping all kernels together. The kernel of group 0 leads both.

use alloc::boxed::Box;

use skerry_abi::boot::{BootProgram, KernelBoot, NVM, REGISTERS, init_caps};
use skerry_abi::control::{Control, INTERRUPT_LINES};
use skerry_abi::log::SYSTEM_FAILURE;
use skerry_abi::object::{Limits, Object};
use skerry_abi::syscall::ExitStatus;
use skerry_abi::{
    Error, GroupId, MAX_NAMES, ProgramName, Region, Result, Rights, Selector, Space, Span, VpeId,
};

use crate::ddl::Groups;
use crate::{Fabric, Kernel, Message};

const LEADER: GroupId = GroupId(0);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// The leader waits until every kernel is ready, and then starts init.
    Starting {
        ready: Groups,
        init: Box<(BootProgram, Span)>,
    },
    Running {
        init: Option<VpeId>,
    },
    /// The leader waits until every kernel has halted, and then powers off.
    Stopping {
        halted: Groups,
        code: u8,
    },
    Halted,
}

impl Phase {
    pub fn new(boot: &KernelBoot) -> Self {
        match boot.init {
            Some(init) => Self::Starting { ready: Groups::NONE, init: Box::new(init) },
            None => Self::Running { init: None },
        }
    }

    pub fn check_running(&self) -> Result<()> {
        if matches!(self, Self::Running { .. }) { Ok(()) } else { Err(Error::ShuttingDown) }
    }

    pub fn is_init(&self, vpe: VpeId) -> bool {
        *self == Self::Running { init: Some(vpe) }
    }
}

impl Kernel {
    pub(crate) fn boot(&mut self, fabric: &mut impl Fabric) {
        self.tell_leader(fabric, Message::Ready);
    }

    fn tell_leader(&mut self, fabric: &mut impl Fabric, message: Message) {
        if self.group == LEADER {
            self.count_in(fabric, LEADER)
        } else {
            self.post(fabric, LEADER, message)
        }
    }

    /// The kernel of `group` is ready, or has halted.
    pub(crate) fn count_in(&mut self, fabric: &mut impl Fabric, group: GroupId) {
        let everyone = self.membership.groups();
        match &mut self.phase {
            Phase::Starting { ready, init } => {
                *ready = ready.with(group);
                if *ready == everyone {
                    let (program, archive) = **init;
                    self.phase = Phase::Running { init: None };
                    self.start_init(fabric, &program, archive).expect("a group has room for init");
                }
            }
            Phase::Stopping { halted, code } => {
                *halted = halted.with(group);
                if *halted == everyone {
                    fabric.control(Control::PowerOff { code: *code });
                }
            }
            Phase::Running { .. } | Phase::Halted => {}
        }
    }

    fn start_init(
        &mut self,
        fabric: &mut impl Fabric,
        program: &BootProgram,
        archive: Span,
    ) -> Result<()> {
        let life = self.create_vpe(fabric, ProgramName::new("init"), Limits::NONE)?;
        let slot = self.tree[life].holder;
        self.phase = Phase::Running { init: Some(self.vpes[slot].id) };

        let count = self.membership.groups().iter().count() as u8;
        let registers = Region { space: Space::Registers, span: REGISTERS };
        let nvm = Region { space: Space::Nvm, span: NVM };
        let names = Object::Name { names: Span::new(0, MAX_NAMES as u64), badge: None };
        for (into, object, rights) in [
            (
                init_caps::QUOTA,
                Object::Quota { first: 0, count, limits: Limits::NONE },
                Rights::empty(),
            ),
            (init_caps::NAMES, names, Rights::CONNECT | Rights::SERVE),
            (init_caps::SYSTEM, Object::System, Rights::INSPECT | Rights::POWER),
            (
                init_caps::ARCHIVE,
                Object::Memory(Region::dram(archive)),
                Rights::READ | Rights::EXECUTE,
            ),
            (init_caps::REGISTERS, Object::Memory(registers), Rights::READ_WRITE),
            (init_caps::PORTS, Object::Ports(Span::new(0, 1 << 16)), Rights::READ_WRITE),
            (
                init_caps::INTERRUPTS,
                Object::Interrupt(Span::new(0, INTERRUPT_LINES)),
                Rights::empty(),
            ),
            (init_caps::NVM, Object::Memory(nvm), Rights::READ_WRITE),
        ] {
            self.create(slot, Some(into), object, rights | Rights::PASS)?;
        }
        for (into, segment) in (init_caps::FIRST_MAPPING.0..).zip(program.segments.iter().flatten())
        {
            let addresses = Span::new(segment.address.0, segment.pages.len);
            self.map_pages(
                fabric,
                slot,
                addresses,
                Some(Region::dram(segment.pages)),
                segment.access,
            )?;
            self.create(slot, Some(Selector(into)), Object::Mapping(addresses), segment.access)?;
        }
        self.start_vpe(fabric, slot, program.entry)
    }

    /// Every VPE descends from init, so none is left.
    pub(crate) fn init_ended(&mut self, fabric: &mut impl Fabric, status: ExitStatus) {
        let code = if let ExitStatus::Exited(code) = status { code } else { SYSTEM_FAILURE };
        self.shut_down(fabric, code);
    }

    /// Of several requests, the first to reach the leader decides the code.
    pub(crate) fn shut_down(&mut self, fabric: &mut impl Fabric, code: u8) {
        if self.group != LEADER {
            return self.post(fabric, LEADER, Message::Shutdown { code });
        }
        if self.phase.check_running().is_ok() {
            self.phase = Phase::Stopping { halted: Groups::NONE, code };
            for group in self.membership.groups().without(LEADER).iter() {
                self.post(fabric, group, Message::Halt);
            }
            self.halt(fabric);
        }
    }

    /// Stops every VPE where it is. Messages from other kernels are still handled, so that no
    /// link stays full.
    pub(crate) fn halt(&mut self, fabric: &mut impl Fabric) {
        for (_, vpe) in self.vpes.iter().filter(|(_, vpe)| vpe.is_alive()) {
            fabric.control(Control::Stop { pe: vpe.pe() });
        }
        if self.group != LEADER {
            self.phase = Phase::Halted;
        }
        self.tell_leader(fabric, Message::Halted);
    }
}
