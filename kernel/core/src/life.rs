//! A VPE from creation to exit.
//!
//! Its [life](Role::Life) is a node like any other, so a VPE is created by an exchange and killed
//! by a revoke. The life counts the exit as a marked child: it is deleted, and the creator told,
//! only when all that the VPE held is gone.

use core::mem::take;

use skerry_abi::control::{Binding, Control, KERNEL_GENERATION, PePages, SYSCALL_ENDPOINT};
use skerry_abi::object::{Channel, Gate, Limits, Object};
use skerry_abi::syscall::{ExitStatus, MAX_SYSCALL_BYTES, SESSION_CREDITS};
use skerry_abi::{
    Error, Label, PhysAddr, ProgramName, Result, Rights, Selector, Span, VirtAddr, layout,
};

use crate::revoke::Work;
use crate::tree::{NodeId, Role};
use crate::vpe::{Slot, Stage, Suspended};
use crate::{Fabric, Kernel};

/// An exit passes over this many empty selectors for the price of one node.
const EMPTY_SELECTORS_PER_NODE: usize = 64;

impl Kernel {
    /// Makes a VPE on a free PE, and returns its life, which has no parent yet.
    pub(crate) fn create_vpe(
        &mut self,
        fabric: &mut impl Fabric,
        name: ProgramName,
        limits: Limits,
    ) -> Result<NodeId> {
        self.phase.check_running()?;
        let (slot, _) =
            self.vpes.iter().find(|(_, vpe)| vpe.stage == Stage::Free).ok_or(Error::NoFreePe)?;
        self.vpes[slot].limits = limits;
        let (life, pages) =
            self.pay_for_vpe(slot).inspect_err(|_| self.vpes[slot].limits = Limits::ZERO)?;
        self.tree[life].role = Role::Life;

        let kernel = self.vpes[Slot::KERNEL].pe();
        let vpe = &mut self.vpes[slot];
        (vpe.stage, vpe.name, vpe.life, vpe.pages) = (Stage::Loading, name, Some(life), pages);
        let gate = Gate {
            pe: kernel,
            endpoint: SYSCALL_ENDPOINT,
            generation: KERNEL_GENERATION,
            max_message_bytes: MAX_SYSCALL_BYTES,
        };
        let binding =
            Binding::Send(Channel { gate, label: Label(vpe.id.0), credits: SESSION_CREDITS });
        fabric.control(Control::Prepare { pe: vpe.pe(), pages, name });
        fabric.control(Control::Configure { pe: vpe.pe(), endpoint: Selector::SYSCALL, binding });
        Ok(life)
    }

    fn pay_for_vpe(&mut self, slot: Slot) -> Result<(NodeId, PePages)> {
        let pages = self.take_pages(slot, PePages::BYTES)?;
        let life = self.create(slot, None, Object::Vpe(self.vpes[slot].id), Rights::empty());
        Ok((life.inspect_err(|_| self.return_pages(slot, pages))?, PePages(PhysAddr(pages.start))))
    }

    pub(crate) fn start_vpe(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        entry: VirtAddr,
    ) -> Result<()> {
        self.phase.check_running()?;
        let vpe = &mut self.vpes[slot];
        if vpe.stage != Stage::Loading {
            return Err(Error::Busy);
        }
        if !layout::USER.contains(entry.0) {
            return Err(Error::OutOfRange);
        }
        vpe.stage = Stage::Running;
        fabric.control(Control::Start { pe: vpe.pe(), entry });
        Ok(())
    }

    /// Ends a running VPE that exited or faulted.
    pub(crate) fn end(&mut self, fabric: &mut impl Fabric, slot: Slot, status: ExitStatus) {
        self.stop(fabric, slot, status);
        if let Some(life) = self.vpes[slot].life {
            self.mark(fabric, life);
        }
    }

    /// Stops a VPE and begins its exit, unless it has begun.
    pub(crate) fn stop(&mut self, fabric: &mut impl Fabric, slot: Slot, status: ExitStatus) {
        let vpe = &mut self.vpes[slot];
        let Some(life) = vpe.life.filter(|_| vpe.is_alive()) else { return };
        vpe.stage = Stage::Exiting(status);
        fabric.control(Control::Stop { pe: vpe.pe() });
        self.tree[life].dying += 1;
        match vpe.suspended {
            Some(Suspended::Exchange(_)) => self.cancel(fabric, slot, Error::PeerGone),
            _ => vpe.suspended = None,
        }
        self.turn_away(fabric, slot, None);
        self.review_exit(slot);
    }

    /// Whether nothing but its life is left of an exiting VPE.
    fn is_drained(&self, slot: Slot) -> bool {
        let vpe = &self.vpes[slot];
        vpe.used.capabilities == vpe.table_units + 1 && vpe.suspended.is_none()
    }

    /// Moves an exit on, after something that it may have waited for has ended.
    pub(crate) fn review_exit(&mut self, slot: Slot) {
        let drained = self.is_drained(slot);
        let vpe = &mut self.vpes[slot];
        match vpe.stage {
            Stage::Exiting(_) if !vpe.queued && (drained || !vpe.selectors.is_empty()) => {
                vpe.queued = true;
                self.work.push_back(Work::Exit(slot));
            }
            Stage::Ended(_) => vpe.recycle(),
            _ => {}
        }
    }

    /// Marks more of what an exiting VPE holds. A reserved node is marked when it is decided.
    pub(crate) fn continue_exit(&mut self, fabric: &mut impl Fabric, slot: Slot, budget: &mut u32) {
        while !self.vpes[slot].selectors.is_empty() {
            if *budget == 0 {
                return self.work.push_back(Work::Exit(slot));
            }
            *budget -= 1;
            let selectors = &mut self.vpes[slot].selectors;
            let next =
                (0..EMPTY_SELECTORS_PER_NODE).map_while(|_| selectors.pop()).flatten().next();
            if let Some(id) = next.filter(|&id| self.tree[id].is_usable()) {
                self.mark(fabric, id);
            }
        }
        self.vpes[slot].queued = false;
        if self.is_drained(slot) {
            self.finish_exit(fabric, slot);
        }
    }

    fn finish_exit(&mut self, fabric: &mut impl Fabric, slot: Slot) {
        let vpe = &mut self.vpes[slot];
        let (Stage::Exiting(status), Some(life)) = (vpe.stage, vpe.life) else {
            unreachable!("only an exiting VPE is queued")
        };
        vpe.stage = Stage::Ended(status);
        fabric.control(Control::Reset { pe: vpe.pe() });

        let own = Span::new(vpe.pages.0.0, PePages::BYTES);
        let tables = take(&mut vpe.space.table_pages).into_iter().chain(vpe.endpoint_table);
        tables.chain([own]).for_each(|pages| self.return_pages(slot, pages));
        self.refund_tables(slot);

        self.tree[life].dying -= 1;
        self.schedule(life);
        if self.phase.is_init(self.vpes[slot].id) {
            self.init_ended(fabric, status);
        }
    }
}
