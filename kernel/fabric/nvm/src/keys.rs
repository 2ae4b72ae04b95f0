//! The cipher and the MAC: AES-128 in counter mode, and SipHash-2-4.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};
use siphasher::sip::SipHasher24;

use crate::counters::Counter;
use crate::layout::{BLOCK_BYTES, Block, MAC_BYTES, Node, PAGE_BLOCKS, Page};

/// The secret from which one area's keys are derived.
pub type Secret = [u8; 16];
pub type Mac = [u8; MAC_BYTES];
/// What a block is XORed with, in the cipher's own blocks.
pub type Pad = [[u8; 16]; BLOCK_BYTES / 16];

/// In place of a node's MAC, says that nothing under the node was ever written.
pub const UNTOUCHED: Mac = [0; MAC_BYTES];

/// Random bytes that are secret, and are used only once.
pub struct Entropy(pub [u8; 32]);

impl Entropy {
    /// Two independent halves.
    pub(crate) fn split(self) -> (Secret, u128) {
        let (halves, _) = self.0.as_chunks();
        (halves[0], u128::from_le_bytes(halves[1]))
    }
}

/// What a MAC is of, so that one kind of block never passes for another.
enum Domain {
    Data = 1,
    Node = 2,
    Header = 3,
}

/// The keys of one area.
pub struct Keys {
    cipher: Aes128Enc,
    mac: SipHasher24,
}

impl Keys {
    pub fn derive(secret: &Secret) -> Self {
        let mut keys = [Array([1; 16]), Array([2; 16])];
        Aes128Enc::new(&Array(*secret)).encrypt_blocks(&mut keys);
        Self { cipher: Aes128Enc::new(&keys[0]), mac: SipHasher24::new_with_key(&keys[1].0) }
    }

    /// Turns seeds into pads. Many at once cost much less than one at a time.
    pub fn make_pads(&self, seeds: &mut [Pad]) {
        self.cipher.encrypt_blocks(Array::cast_slice_from_core_mut(seeds.as_flattened_mut()));
    }

    pub fn data_mac(&self, page: Page, block: usize, counter: Counter, ciphertext: &Block) -> Mac {
        self.mac(Domain::Data, seed(page, block, counter), ciphertext)
    }

    /// [`UNTOUCHED`] for a node of zeros, and never for another.
    pub fn node_mac(&self, node: Node, bytes: &Block) -> Mac {
        if bytes.as_chunks().0.iter().all(|word| *word == UNTOUCHED) {
            return UNTOUCHED;
        }
        let place = u128::from(node.index) | u128::from(node.level.0) << 64;
        u64::from_le_bytes(self.mac(Domain::Node, place, bytes)).max(1).to_le_bytes()
    }

    pub fn header_mac(&self, header: &Block) -> Mac {
        self.mac(Domain::Header, 0, header)
    }

    #[inline(always)]
    fn mac(&self, domain: Domain, context: u128, bytes: &Block) -> Mac {
        let mut message = [0; 16 + BLOCK_BYTES];
        message[..16].copy_from_slice(&(context | (domain as u128) << 120).to_le_bytes());
        message[16..].copy_from_slice(bytes);
        self.mac.hash(&message).to_le_bytes()
    }
}

/// What [`Keys::make_pads`] turns into the pad for one version of one block.
pub fn pad_seed(page: Page, block: usize, counter: Counter) -> Pad {
    let seed = seed(page, block, counter);
    [0, 1, 2, 3].map(|part: u128| (seed | part << 120).to_le_bytes())
}

/// Names one version of one block, and leaves the top byte free.
fn seed(page: Page, block: usize, counter: Counter) -> u128 {
    let number = u64::from(page.0) * PAGE_BLOCKS as u64 + block as u64;
    u128::from(counter.major) | u128::from(number | u64::from(counter.minor) << 48) << 64
}

/// Detects accidental damage to the chip, which is trusted.
pub fn checksum(bytes: &[u8]) -> Mac {
    SipHasher24::new().hash(bytes).to_le_bytes()
}
