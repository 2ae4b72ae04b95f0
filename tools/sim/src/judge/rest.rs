//! What must hold when no kernel has anything left to do.

use skerry_abi::PeId;
use skerry_abi::object::Object;
use skerry_abi::syscall::Syscall;

use super::model::{Call, Holder, Status};
use super::{Judge, Phase, Ruling, require, violate};
use crate::system::System;
use crate::words::Words;

impl Judge {
    pub fn review_rest(&self, system: &mut System) -> Ruling {
        let powered_off = system.hardware.powered_off.is_some();
        let mut alive = self.model.holders().filter(|(_, holder)| holder.status == Status::Alive);
        if self.phase == Phase::Halting && powered_off {
            if let Some((pe, _)) = alive.find(|&(pe, _)| system.is_running(pe)) {
                violate!(LIVE, "VPE {pe} still runs after a shutdown");
            }
            return Ok(());
        }
        let all_exited = alive.next().is_none();
        for (pe, holder) in self.model.holders().filter(|(_, holder)| holder.vpe.is_some()) {
            self.check_live(system, pe, holder)?;
        }
        self.check_tidy(system, all_exited)?;
        require!(powered_off == all_exited, LIVE, "the machine does not end when its VPEs do");
        Ok(())
    }

    fn check_live(&self, system: &mut System, pe: PeId, holder: &Holder) -> Ruling {
        if holder.status == Status::Dead {
            let ended = system.hardware.pe(pe).dtu.is_off() && holder.capabilities.is_empty();
            require!(ended, LIVE, "deadlock: the exit of VPE {pe} never ends");
            return Ok(());
        }
        require!(!holder.leaving, LIVE, "VPE {pe} has ended, but is not stopped");
        if let Some(call) = holder.calls.iter().find(|call| !self.may_wait(call)) {
            let request = call.request.as_ref().map(|request| Words(request).to_string());
            let request = request.unwrap_or("a malformed call".into());
            violate!(LIVE, "deadlock: VPE {pe} never gets a reply to: {request}");
        }
        if let Some(cap) = holder.capabilities.iter().find(|cap| cap.news && cap.usable) {
            require!(!holder.is_listening(), LIVE, "nobody is told that {} has ended", Words(cap));
        }
        if let Some(endpoint) = system.hardware.pe(pe).program.sleeps_on() {
            let valid = system.hardware.responds(pe, endpoint);
            require!(valid, LIVE, "VPE {pe} sleeps on endpoint {endpoint}, which is revoked");
        }
        Ok(())
    }

    /// Whether a call listens, or waits on a service that is silent.
    fn may_wait(&self, call: &Call) -> bool {
        if !call.is_exchange() {
            return matches!(call.request, Some(Syscall::Listen { .. }));
        }
        let Some(via) = call.via.and_then(|via| self.model.get(via.key?)) else { return false };
        let deaf = |holder: &Holder| {
            let mut objects = holder.capabilities.iter().map(|cap| cap.object);
            !holder.is_listening() && objects.any(|it| matches!(it, Object::ReceiveGate(_)))
        };
        let silent = match (call.told, via.object) {
            (Some((service, _)), _) => self.model.is_alive(service) && !call.answered,
            (None, Object::Session(channel)) => deaf(self.model.holder(channel.gate.pe)),
            (None, _) => self.model.holders().any(|(_, holder)| deaf(holder)),
        };
        silent && !call.expired
    }

    fn check_tidy(&self, system: &System, all_exited: bool) -> Ruling {
        // For each group, the capabilities that it holds and their children in other groups.
        let mut expected = vec![(0, 0); system.shape.kernels.into()];
        for cap in self.model.capabilities() {
            let what = Words(cap);
            require!(cap.usable, TIDY, "{what} is revoked, but never deleted");
            let group = system.group_of(cap.key.pe());
            expected[group.index()].0 += 1;
            if let Some(parent) = cap.parent {
                require!(self.model.get(parent).is_some(), TIDY, "{what} is an orphan");
                let above = system.group_of(parent.pe());
                expected[above.index()].1 += u32::from(above != group);
            }
            let unused_loan = system.is_kernel(cap.key.pe()) && cap.children == 0;
            require!(!unused_loan, TIDY, "kernel {group} keeps a loan that nobody holds");
        }
        for (pe, holder) in self.model.holders() {
            let obtains = |call: &&Call| matches!(call.request, Some(Syscall::Obtain { .. }));
            expected[system.group_of(pe).index()].0 +=
                holder.calls.iter().filter(obtains).count() as u32;
            let rooted = holder.capabilities.iter().any(|cap| cap.is_life());
            require!(rooted || holder.status != Status::Alive, TIDY, "VPE {pe} is an orphan");
        }
        for (group, (capabilities, remote_children)) in system.groups().zip(expected) {
            let site = system.site(group);
            let info = site.kernel.info();
            require!(
                info.remote_children == remote_children,
                TIDY,
                "kernel {group} links to {} children in other groups, but there are {remote_children}",
                info.remote_children
            );
            require!(
                info.capabilities == capabilities,
                TIDY,
                "kernel {group} keeps {} capabilities, but its VPEs hold or await {capabilities}",
                info.capabilities
            );
            if all_exited {
                let bytes = info.memory_bytes - info.free_memory_bytes;
                let units: u32 = site.kernel.accounts().map(|(_, used, _)| used.capabilities).sum();
                let pes = info.pes - info.free_pes - 1;
                require!(
                    (bytes, units, pes) == (0, 0, 0),
                    TIDY,
                    "with no VPE left, kernel {group} lacks {bytes} bytes, {units} units of quota and {pes} PEs"
                );
            }
        }
        Ok(())
    }
}
