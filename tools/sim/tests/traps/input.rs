use skerry_abi::object::Narrowing;
use skerry_abi::syscall::{MAX_SYSCALL_BYTES, Syscall};
use skerry_abi::{Error, PAGE_SIZE, Rights, Span, layout, packed};

use super::*;

#[test]
fn an_offset_and_a_size_that_wrap_are_out_of_range() -> Outcome {
    play(&[], |run| {
        let vpe = run.spawn(GroupId(1), Limits::NONE)?;
        let from = run.allocate(vpe)?.selector;
        let last_page = 0u64.wrapping_sub(PAGE_SIZE);
        let derive = |start, len| {
            let narrowing = Narrowing::part(Span::new(start, len), Rights::all());
            Syscall::Derive { from, into: SPARE, narrowing }
        };
        let map = |memory, offset, start, len| {
            let (addresses, access) = (Span::new(start, len), Rights::empty());
            Syscall::Map { memory, offset, into: SPARE, addresses, access }
        };
        for call in [
            derive(u64::MAX, 2),
            derive(2, u64::MAX),
            map(Some(from), last_page, layout::HEAP.start, PAGE_SIZE),
            map(None, 0, last_page, 2 * PAGE_SIZE),
            map(None, 0, layout::HEAP.start, last_page),
        ] {
            assert_eq!(run.call(vpe.pe, call)?, Some(Err(Error::OutOfRange)), "{call:?}");
        }
        Ok(())
    })
}

#[test]
fn a_message_that_is_short_or_long_or_unknown_is_malformed() -> Outcome {
    play(&[], |run| {
        let pe = run.spawn(GroupId(1), Limits::NONE)?.pe;
        let mut buffer: Vec<_> =
            packed::to_bytes(&Syscall::Allocate { into: SPARE, bytes: 1 }).collect();
        let len = buffer.len();
        buffer.resize(MAX_SYSCALL_BYTES as usize + 1, 0);
        for bytes in [&[][..], &buffer[..len - 1], &buffer[..len + 1], &[0x7f]] {
            run.act(pe, Step::Garble(pe, bytes.to_vec()))?;
            assert_eq!(run.reply(pe), Some(Err(Error::Malformed)), "{bytes:?}");
        }
        assert!(!run.step(Step::Garble(pe, buffer.to_vec()))?, "the DTU sends too long a call");
        run.act(pe, Step::Garble(pe, buffer[..len].to_vec()))?;
        assert_eq!(run.reply(pe), DONE);
        Ok(())
    })
}
