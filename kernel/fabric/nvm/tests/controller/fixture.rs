//! Media that earlier versions wrote must go on opening.
//!
//! A fixture lists the 64-byte blocks that are not zeros, as `FILE OFFSET BYTES` in hexadecimal.

use std::fmt::Write;

use crate::*;

/// What the region `notes` holds, by offset. The last write was still in the redo record.
const NOTES: [(u64, &[u8]); 3] =
    [(0, b"first boot"), (PAGE + 60, b"across two blocks"), (2 * PAGE, b"cut short")];
const BYTES: u64 = MIB;

#[test]
fn version_1_opens() {
    let device = Device::blank(skerry_nvm::image_bytes(BYTES));
    for line in include_str!("version-1.txt").lines() {
        let [file, offset, bytes] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let medium = MEDIA.into_iter().find(|medium| medium.file_name() == file).unwrap();
        let byte = |at| u8::from_str_radix(&bytes[at..at + 2], 16).unwrap();
        let bytes: Vec<_> = (0..bytes.len()).step_by(2).map(byte).collect();
        device.poke(medium, u64::from_str_radix(offset, 16).unwrap(), &bytes);
    }
    let mut nvm = boot(&device);
    let regions: Vec<_> = nvm.registers().regions().map(|(_, region)| region).collect();
    let expected =
        [persistent("notes", 3 * PAGE), persistent("other", PAGE), volatile("tmp", PAGE)];
    assert_eq!(regions, expected);
    for (offset, text) in NOTES {
        assert_eq!(read(&mut nvm, Address(offset), text.len() as u64).unwrap(), text);
    }
    assert_eq!(nvm.repairs(), 0);
}

#[test]
#[ignore = "prints the fixture for a new version"]
fn print_fixture() {
    let regions = |pages| {
        [persistent("notes", pages * PAGE), persistent("other", PAGE), volatile("tmp", PAGE)]
    };
    let (small, grown, persist) = (regions(1), regions(3), PersistLevel::Two);
    let device = Device::new(&Plan { bytes: BYTES, persist, regions: &small });
    boot(&device).write(Address(NOTES[0].0), NOTES[0].1).unwrap();
    replan(&device, &plan(persist, &grown)).unwrap().unwrap();
    let mut nvm = boot(&device);
    nvm.write(Address(NOTES[1].0), NOTES[1].1).unwrap();
    device.cut_power_after(3);
    nvm.write(Address(NOTES[2].0), NOTES[2].1).unwrap_err();

    let mut text = String::new();
    for medium in MEDIA {
        for (offset, page) in device.pages(medium) {
            let blocks = (offset..).step_by(BLOCK as usize).zip(page.chunks(BLOCK as usize));
            for (offset, block) in blocks.filter(|(_, block)| block.iter().any(|&byte| byte != 0)) {
                let bytes: String = block.iter().map(|byte| format!("{byte:02x}")).collect();
                writeln!(text, "{medium} {offset:x} {bytes}").unwrap();
            }
        }
    }
    print!("\n{text}");
}
