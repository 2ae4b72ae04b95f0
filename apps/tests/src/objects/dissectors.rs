//! `pcapdump`'s compartments, with dissectors that fail.

use core::num::{NonZeroU32, NonZeroU64};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use skerry::cep::Cep;
use skerry::prelude::*;
use skerry::time::Duration;
use skerry_pcapdump::dissect::{self, Packet, Protocol};
use skerry_pcapdump::{Capture, Division, Policy, Sandboxes};

use crate::this_program;

crate::tests![
    pcapdump_goes_on_past_a_flow_whose_dissector_faults_or_loops,
    pcapdump_keeps_the_headers_before_a_protocol_that_faults_or_loops,
    pcapdump_resets_its_compartments,
];

const SAMPLE: &[u8] = include_bytes!("../../../pcapdump/fixtures/sample.pcap");
const LINES: &str = include_str!("../../../pcapdump/fixtures/sample.txt");
/// The positions in the sample of the packets that the flawed dissector fails on.
const FAULTS_ON: usize = 2;
const LOOPS_ON: usize = 7;
const CRASHED: &str = "[not dissected: the compartment crashed]";
const OVER_BUDGET: &str = "[not dissected: the compartment ran out of time]";

pub fn serve() -> Result<()> {
    skerry_pcapdump::serve(flawed)
}

/// Faults on a DNS query and loops on a ping. Of a loopback packet it says how many it has seen.
fn flawed<'a>(packet: Packet<'a>, text: &mut String) -> Option<Packet<'a>> {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    match (packet.protocol, packet.bytes) {
        (Protocol::Dns, [_, _, ..0x80, ..]) => crate::puppet::crash("fault").ok().and(None),
        (Protocol::Icmp, [8, ..]) => loop {
            core::hint::black_box(());
        },
        (Protocol::Loopback, _) => {
            *text = format!("{}\x1b\n", SEEN.fetch_add(1, Relaxed));
            None
        }
        _ => dissect::header(packet, text),
    }
}

fn sandboxes(division: Division, reset_after: u64) -> Result<Sandboxes> {
    let reset_after = NonZeroU64::new(reset_after).ok_or(Error::InvalidInput)?;
    let policy = Policy { division, reset_after, budget: Duration::from_secs(2) };
    Sandboxes::new(&Cep::connect("cep")?, &this_program(&["--objects", "dissector"]), policy)
}

/// `spoil` makes the line about a packet that a dissector failed on from the right one.
fn check_sample(division: Division, spoil: fn(&str, &str) -> String) -> Result<()> {
    let (mut sandboxes, mut capture) = (sandboxes(division, 1000)?, Capture::open(SAMPLE)?);
    for (position, line) in LINES.lines().enumerate() {
        let record = capture.next_record()?.ok_or(Error::UnexpectedEof)?;
        let right = line.splitn(3, ' ').last().unwrap_or_default();
        let expected = match position {
            FAULTS_ON => spoil(right, CRASHED),
            LOOPS_ON => spoil(right, OVER_BUDGET),
            _ => right.into(),
        };
        assert_eq!(sandboxes.describe(record.packet)?, expected);
    }
    assert_eq!(sandboxes.failures, 2);
    Ok(())
}

fn pcapdump_goes_on_past_a_flow_whose_dissector_faults_or_loops() -> Result<()> {
    check_sample(Division::Flows(NonZeroU32::MIN.saturating_add(1)), |_, failure| failure.into())
}

fn pcapdump_keeps_the_headers_before_a_protocol_that_faults_or_loops() -> Result<()> {
    check_sample(Division::Protocols, |right, failure| {
        format!("{} | {failure}", right.rsplit_once(" | ").unwrap_or_default().0)
    })
}

fn pcapdump_resets_its_compartments() -> Result<()> {
    for division in [Division::Flows(NonZeroU32::MIN), Division::Protocols] {
        let mut sandboxes = sandboxes(division, 3)?;
        let packet = Packet { protocol: Protocol::Loopback, bytes: &[], len: 0 };
        let lines = (0..7).map(|_| sandboxes.describe(packet)).collect::<Result<Vec<_>>>()?;
        assert_eq!(lines, ["0??", "1??", "2??", "0??", "1??", "2??", "0??"]);
    }
    Ok(())
}
