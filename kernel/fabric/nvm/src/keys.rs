//! The cipher and the MAC: AES-128 in counter mode, and SipHash-2-4.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};
use siphasher::sip::SipHasher24;

use crate::counters::Counter;
use crate::layout::{BLOCK_BYTES, Block, MAC_BYTES, Node, PAGE_BLOCKS, Page};

/// The secret from which one area's keys are derived.
pub type Secret = [u8; 16];
pub type Mac = [u8; MAC_BYTES];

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

    /// Encrypts or decrypts a block with the pad for its place and counter.
    pub fn apply_pad(&self, page: Page, block: usize, counter: Counter, bytes: &mut Block) {
        let seed = seed(page, block, counter);
        let mut pad = [0, 1, 2, 3].map(|part: u128| Array((seed | part << 120).to_le_bytes()));
        self.cipher.encrypt_blocks(&mut pad);
        for (part, pad) in bytes.as_chunks_mut().0.iter_mut().zip(pad) {
            *part = (u128::from_ne_bytes(*part) ^ u128::from_ne_bytes(pad.0)).to_ne_bytes();
        }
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

    fn mac(&self, domain: Domain, context: u128, bytes: &Block) -> Mac {
        let mut message = [0; 16 + BLOCK_BYTES];
        message[..16].copy_from_slice(&(context | (domain as u128) << 120).to_le_bytes());
        message[16..].copy_from_slice(bytes);
        self.mac.hash(&message).to_le_bytes()
    }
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
