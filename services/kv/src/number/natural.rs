//! Whole numbers of any size, with the few operations that changing the base of a float takes.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::iter;

/// The most decimal digits that fit in a limb.
const LIMB_DIGITS: u32 = 19;

/// Limbs, the lowest first. The last is not zero.
#[derive(Default)]
pub struct Natural(Vec<u64>);

impl Natural {
    pub fn new(number: u64) -> Self {
        Self(vec![number; usize::from(number != 0)])
    }

    pub fn bits(&self) -> u32 {
        self.0.last().map_or(0, |last| self.0.len() as u32 * 64 - last.leading_zeros())
    }

    pub fn multiply_add(&mut self, factor: u64, mut carry: u64) {
        for limb in &mut self.0 {
            (*limb, carry) = limb.carrying_mul(factor, carry);
        }
        self.0.extend((carry != 0).then_some(carry));
    }

    pub fn shift_left(&mut self, bits: u32) {
        self.multiply_add(1 << (bits % 64), 0);
        self.0.splice(..0, iter::repeat_n(0, bits as usize / 64));
    }

    /// Multiplies by a power of ten. Returns whether a negative one left a remainder.
    pub fn scale(&mut self, exponent: i32) -> bool {
        let (mut left, mut inexact) = (exponent.unsigned_abs(), false);
        while left > 0 {
            let digits = left.min(LIMB_DIGITS);
            match exponent > 0 {
                true => self.multiply_add(10_u64.pow(digits), 0),
                false => inexact |= self.divide(10_u64.pow(digits)) != 0,
            }
            left -= digits;
        }
        inexact
    }

    /// The highest two limbs, the number of bits below them, and whether any of those is set.
    pub fn top(mut self) -> (u128, i32, bool) {
        let shift = self.bits().next_multiple_of(64).max(128) - self.bits();
        self.shift_left(shift);
        let (rest, &[low, high]) = self.0.split_last_chunk().unwrap_or((&[], &[0, 0]));
        let below = rest.len() as i32 * 64 - shift as i32;
        (u128::from(high) << 64 | u128::from(low), below, rest.iter().any(|&limb| limb != 0))
    }

    pub fn decimal(mut self) -> String {
        let mut groups = Vec::new();
        while self.0.len() > 1 {
            groups.push(self.divide(10_u64.pow(LIMB_DIGITS)));
        }
        let rest = groups.iter().rev().map(|group| format!("{group:019}"));
        iter::once(format!("{}", self.0.first().unwrap_or(&0))).chain(rest).collect()
    }

    /// Returns the remainder.
    fn divide(&mut self, divisor: u64) -> u64 {
        let (divisor, mut remainder) = (u128::from(divisor), 0);
        for limb in self.0.iter_mut().rev() {
            let part = remainder << 64 | u128::from(*limb);
            (*limb, remainder) = ((part / divisor) as u64, part % divisor);
        }
        self.0.pop_if(|last| *last == 0);
        remainder as u64
    }
}
