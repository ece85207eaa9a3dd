//! Sums with no rounding at all, so that taking a value out again leaves no trace of it.
//!
//! A float is an int times a power of two. Those whose powers are close share a band, where they add
//! up as 128-bit ints with 42 bits to spare. Real data lies in a band or two.

use num_bigint::{BigInt, Sign};

const BAND_BITS: usize = 32;
/// A float is its mantissa times two to the power of its exponent less this.
const BIAS: i64 = 1075;
const MANTISSA_BITS: usize = 53;
/// The two bands that count infinities, above any that a square can reach.
const INFINITIES: [usize; 2] = [130, 131];

/// A sum for each cell. A band is as long as it has needed to be.
#[derive(Clone, Debug, Default)]
pub(super) struct Sums(Vec<Vec<i128>>);

#[inline(always)]
fn parts(float: f64) -> (i64, usize) {
    let (bits, exponent) = (float.to_bits() as i64, (float.to_bits() >> 52) as usize & 0x7ff);
    let mantissa = bits & ((1 << 52) - 1) | i64::from(exponent > 0) << 52;
    (mantissa * (bits >> 63 | 1), exponent.max(1))
}

/// The float nearest to `int` times two to the power of `exponent`.
fn scale(int: i128, mut exponent: i64) -> f64 {
    let mut float = int as f64;
    while exponent != 0 {
        let step = exponent.clamp(-1000, 1000);
        (float, exponent) = (float * f64::from_bits(((1023 + step) as u64) << 52), exponent - step);
    }
    float
}

fn scale_wide(int: &BigInt, exponent: i64) -> f64 {
    // Of the bits that are cut off, rounding needs to know only whether any was set.
    let cut = int.bits().saturating_sub(120);
    let sticky = i128::from(int.trailing_zeros().is_some_and(|zeros| zeros < cut));
    let top = i128::try_from(int.magnitude() >> cut).unwrap_or_default() | sticky;
    scale(if int.sign() == Sign::Minus { -top } else { top }, exponent + cut as i64)
}

impl Sums {
    #[inline(always)]
    pub(super) fn add_to(&mut self, band: usize, cell: usize, amount: i128) {
        match self.0.get_mut(band).and_then(|cells| cells.get_mut(cell)) {
            Some(sum) => *sum += amount,
            None if amount == 0 => {}
            None => self.grow(band, cell)[cell] = amount,
        }
    }

    #[cold]
    fn grow(&mut self, band: usize, cell: usize) -> &mut [i128] {
        self.0.resize(self.0.len().max(band + 1), Vec::new());
        self.0[band].resize(cell + 1, 0);
        &mut self.0[band]
    }

    #[inline(always)]
    fn add_at(&mut self, cell: usize, int: i64, exponent: usize) {
        self.add_to(exponent / BAND_BITS, cell, i128::from(int) * i128::from(1i64 << (exponent % BAND_BITS)));
    }

    #[inline(always)]
    pub(super) fn add(&mut self, cell: usize, float: f64, sign: i64) {
        if float.is_infinite() {
            return self.add_to(INFINITIES[usize::from(float < 0.0)], cell, sign.into());
        }
        let (mantissa, exponent) = parts(float);
        self.add_at(cell, mantissa * sign, exponent);
    }

    pub(super) fn add_square(&mut self, cell: usize, float: f64, sign: i64) {
        let (mantissa, exponent) = parts(if float.is_finite() { float } else { 0.0 });
        let square = i128::from(mantissa).pow(2);
        self.add_at(cell, (square & ((1 << MANTISSA_BITS) - 1)) as i64 * sign, 2 * exponent);
        self.add_at(cell, (square >> MANTISSA_BITS) as i64 * sign, 2 * exponent + MANTISSA_BITS);
    }

    /// Adds the other's cells, each given with the one here that takes it.
    pub(super) fn absorb(&mut self, other: &Self, pairs: &[(usize, usize)]) {
        for (band, cells) in other.0.iter().enumerate().filter(|(_, cells)| !cells.is_empty()) {
            pairs
                .iter()
                .for_each(|(from, to)| self.add_to(band, *to, cells.get(*from).copied().unwrap_or(0)));
        }
    }

    /// A cell's bands that are not zero, the least first.
    pub(super) fn bands(&self, cell: usize) -> impl DoubleEndedIterator<Item = (usize, i128)> + Clone {
        let amounts =
            self.0.iter().enumerate().filter_map(move |(band, cells)| Some((band, *cells.get(cell)?)));
        amounts.filter(|(_, amount)| *amount != 0)
    }

    /// A finite cell's sum as an int, and the exponent of its last bit.
    fn wide(&self, cell: usize) -> (BigInt, usize) {
        let least = self.bands(cell).next().map_or(0, |(band, _)| band);
        let terms =
            self.bands(cell).map(|(band, amount)| BigInt::from(amount) << ((band - least) * BAND_BITS));
        (terms.sum(), least * BAND_BITS)
    }

    /// The sum of a cell that holds an infinity.
    fn infinite(&self, cell: usize) -> Option<f64> {
        let present = |band: usize| self.0.get(band)?.get(cell).filter(|count| **count != 0);
        let signs = INFINITIES.into_iter().zip([f64::INFINITY, f64::NEG_INFINITY]);
        signs.filter_map(|(band, infinity)| present(band).map(|_| infinity)).reduce(|a, b| a + b)
    }

    /// A cell's sum of floats, rounded once.
    pub(super) fn float(&self, cell: usize) -> f64 {
        let mut bands = self.bands(cell);
        self.infinite(cell).unwrap_or_else(|| match (bands.next(), bands.next()) {
            (None, _) => 0.0,
            (Some((band, amount)), None) => scale(amount, (band * BAND_BITS) as i64 - BIAS),
            _ => {
                let (int, exponent) = self.wide(cell);
                scale_wide(&int, exponent as i64 - BIAS)
            }
        })
    }

    /// The sample variance of two or more floats, from their sum and that of their `squares`.
    pub(super) fn variance(&self, squares: &Self, cell: usize, count: i64) -> f64 {
        if self.infinite(cell).is_some() {
            return f64::NAN;
        }
        let ((sum, at), (squares, squares_at)) = (self.wide(cell), squares.wide(cell));
        let least = squares_at.min(2 * at);
        let spread = ((squares * count) << (squares_at - least)) - (sum.pow(2) << (2 * at - least));
        scale_wide(&spread, least as i64 - 2 * BIAS) / (count as f64 * (count - 1) as f64)
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|cells| size_of_val(&**cells)).sum()
    }
}
