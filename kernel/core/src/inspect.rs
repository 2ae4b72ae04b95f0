//! Answers to what `ps`, `kernels` and `caps` ask.

use skerry_abi::inspect::{
    Activity, CapabilityInfo, Cursor, KernelInfo, Query, Record, Usage, VpeInfo,
};

use crate::tree::{Node, Parent, Role, State};
use crate::vpe::{Slot, Stage, Suspended, Vpe};
use crate::{Ask, Fabric, Kernel, Target};

/// One query looks at no more nodes than this.
const NODES_PER_QUERY: usize = 4096;

impl Kernel {
    /// One record of a listing, or `None` at its end.
    pub fn inspect(&self, fabric: &mut impl Fabric, query: Query) -> Option<Record> {
        match query {
            Query::Kernel => {
                let heap_bytes = fabric.heap_bytes().saturating_sub(self.tree.spare_bytes());
                Some(Record::Kernel(KernelInfo { heap_bytes, ..self.info() }))
            }
            Query::Vpe(Cursor(first)) => {
                let (slot, vpe) = self
                    .vpes
                    .iter()
                    .skip(first as usize)
                    .find(|(_, vpe)| vpe.stage != Stage::Free)?;
                let Vpe { id, name, used, limits, .. } = *vpe;
                let Usage { activity, busy_nanos } = self.usage(fabric, vpe);
                let info =
                    VpeInfo { id, name, group: self.group, activity, busy_nanos, used, limits };
                Some(Record::Vpe(info, Cursor(u32::from(slot.0) + 1)))
            }
            Query::Capability(Cursor(first)) => {
                let nodes = self.tree.from(first as usize);
                let after = |count: usize| Cursor(first + count as u32);
                let mut found = nodes.iter().take(NODES_PER_QUERY).enumerate().filter_map(
                    |(position, node)| {
                        Some(Record::Capability(self.describe(node)?, after(position + 1)))
                    },
                );
                found.next().or((nodes.len() > NODES_PER_QUERY)
                    .then(|| Record::Skipped(after(NODES_PER_QUERY))))
            }
        }
    }

    pub fn info(&self) -> KernelInfo {
        KernelInfo {
            group: self.group,
            pes: self.vpes.iter().count() as u16,
            free_pes: self.vpes.iter().filter(|(_, vpe)| vpe.stage == Stage::Free).count() as u16,
            memory_bytes: self.dram.total_bytes,
            free_memory_bytes: self.dram.free_bytes,
            capabilities: self.tree.used - self.tree.edges,
            remote_children: self.tree.edges,
            heap_bytes: 0,
            traffic: self.traffic.0,
        }
    }

    #[inline]
    pub(crate) fn describe(&self, node: &Node) -> Option<CapabilityInfo> {
        let revoking = node.state == State::Marked;
        (node.role != Role::Edge && (node.is_usable() || revoking)).then(|| CapabilityInfo {
            key: node.key,
            parent: match node.parent {
                Parent::None => None,
                Parent::Local(parent) => Some(self.tree[parent].key),
                Parent::Remote(parent) => Some(parent),
            },
            holder: self.vpes[node.holder].id,
            selector: node.selector,
            object: node.object,
            rights: node.rights,
            revoking,
        })
    }

    fn usage(&self, fabric: &mut impl Fabric, vpe: &Vpe) -> Usage {
        match vpe.stage {
            Stage::Kernel => Usage { activity: Activity::Running, ..fabric.usage(vpe.pe()) },
            Stage::Loading => Usage { activity: Activity::Loading, busy_nanos: 0 },
            Stage::Running => {
                let usage = fabric.usage(vpe.pe());
                Usage { activity: self.true_activity(vpe, usage.activity), ..usage }
            }
            _ => Usage { activity: Activity::Exiting, busy_nanos: 0 },
        }
    }

    /// The DTU sees a VPE waiting on its kernel, which knows who it really waits on.
    fn true_activity(&self, vpe: &Vpe, activity: Activity) -> Activity {
        if activity != Activity::WaitingOn(self.vpes[Slot::KERNEL].pe()) {
            return activity;
        }
        match &vpe.suspended {
            Some(Suspended::Exchange(exchange)) => Activity::WaitingOn(match exchange.ask {
                Ask::Obtain { target: Target::Session { gate, .. }, .. }
                | Ask::Delegate { target: Target::Session { gate, .. }, .. } => gate.pe,
                _ => self.membership.kernel_pe(exchange.peer),
            }),
            None if vpe.notices.is_listening() => Activity::Receiving,
            _ => activity,
        }
    }
}
