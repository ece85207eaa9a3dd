//! Reading a model's `config.json` and `model.safetensors`.

use rten_simd::f16;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::{Encoder, Layer, Norm, matrix::Matrix};

/// The greatest half float.
const MOST: f32 = 65504.0;

/// How the architectures differ.
struct Family {
    layers: &'static str,
    /// Query, key and value; then each part of a [`Layer`] after them.
    parts: [&'static str; 8],
    has_token_types: bool,
    /// Whether positions count on from the id of the padding token.
    counts_from_padding: bool,
    has_relative_bias: bool,
}

const BERT: Family = Family {
    layers: "encoder.layer",
    parts: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ],
    has_token_types: true,
    counts_from_padding: false,
    has_relative_bias: false,
};

const DISTILBERT: Family = Family {
    layers: "transformer.layer",
    parts: [
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ],
    has_token_types: false,
    ..BERT
};

const MPNET: Family = Family {
    layers: "encoder.layer",
    parts: [
        "attention.attn.q",
        "attention.attn.k",
        "attention.attn.v",
        "attention.attn.o",
        "attention.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ],
    has_token_types: false,
    counts_from_padding: true,
    has_relative_bias: true,
};

const ROBERTA: Family = Family { counts_from_padding: true, ..BERT };

/// By `model_type`.
const FAMILIES: [(&str, &Family); 5] = [
    ("bert", &BERT),
    ("distilbert", &DISTILBERT),
    ("mpnet", &MPNET),
    ("roberta", &ROBERTA),
    ("xlm-roberta", &ROBERTA),
];

/// What the encoder needs of `config.json`. The aliases are DistilBERT's names.
#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    #[serde(alias = "activation")]
    hidden_act: String,
    #[serde(alias = "dim")]
    hidden_size: usize,
    #[serde(alias = "hidden_dim")]
    intermediate_size: usize,
    layer_norm_eps: Option<f32>,
    max_position_embeddings: usize,
    #[serde(alias = "n_heads")]
    num_attention_heads: usize,
    #[serde(alias = "n_layers")]
    num_hidden_layers: usize,
    pad_token_id: Option<u32>,
    position_embedding_type: Option<String>,
    #[serde(default)]
    is_decoder: bool,
    vocab_size: usize,
}

fn family(model_type: &str) -> Result<&'static Family, String> {
    let known = || FAMILIES.map(|(name, _)| name).join(", ");
    let found = FAMILIES.iter().find(|(name, _)| *name == model_type).map(|(_, family)| *family);
    found.ok_or_else(|| format!("its architecture is {model_type:?}, not one of {}", known()))
}

/// MPNet's bucket for a key that lies `offset` tokens after its query. From 8 on, there are two
/// buckets to a doubling.
fn bucket(offset: isize) -> usize {
    let distance = offset.unsigned_abs().min(128);
    let size =
        if distance < 8 { distance } else { (8 + (distance * distance / 64).ilog2() as usize).min(15) };
    size + if offset > 0 { 16 } else { 0 }
}

impl Config {
    /// Refuses an architecture that the encoder does not run, whose other settings may be anything.
    pub fn check_type(model_type: &str) -> Result<(), String> {
        family(model_type).map(drop)
    }

    /// Says what, if anything, the encoder cannot run.
    pub fn check(&self) -> Result<(), String> {
        let positions = self.position_embedding_type.as_deref().unwrap_or("absolute");
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        if self.hidden_act != "gelu" {
            Err(format!("its activation is {:?}, not \"gelu\"", self.hidden_act))
        } else if positions != "absolute" {
            Err(format!("its positions are {positions:?}, not \"absolute\""))
        } else if self.is_decoder {
            Err("it is a decoder".into())
        } else if width == 0 || self.intermediate_size == 0 || !width.is_multiple_of(heads) {
            Err(format!(
                "it has a width of {width}, {heads} heads and {} inner units",
                self.intermediate_size
            ))
        } else {
            Ok(())
        }
    }
}

struct Tensors<'a> {
    file: SafeTensors<'a>,
    /// A model that was saved with a task's head has its own name before each tensor's.
    prefix: String,
    epsilon: f32,
}

impl Tensors<'_> {
    /// A tensor of that shape, where `None` is any length but 0.
    fn get(&self, name: &str, shape: &[Option<usize>]) -> Result<Vec<f32>, String> {
        let name = format!("{}{name}", self.prefix);
        let tensor = self.file.tensor(&name).map_err(|_| format!("it has no tensor {name}"))?;
        let fits = |(has, wanted): (&usize, &Option<usize>)| wanted.map_or(*has > 0, |wanted| wanted == *has);
        if tensor.shape().len() != shape.len() || !tensor.shape().iter().zip(shape).all(fits) {
            return Err(format!(
                "{name} has the shape {:?}, which config.json does not give",
                tensor.shape()
            ));
        }
        let halves = tensor.data().as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes));
        let values: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => {
                tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
            }
            Dtype::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
            Dtype::BF16 => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
            other => return Err(format!("{name} holds {other:?}, not floats of 16 or 32 bits")),
        };
        match values.iter().fold(true, |sane, value| sane & (value.abs() <= MOST)) {
            true => Ok(values),
            false => Err(format!("{name} holds a weight that is not a number within ±{MOST}")),
        }
    }

    /// The linear layers `names`, side by side.
    fn linear(&self, names: &[String], inputs: usize, outputs: usize) -> Result<Matrix, String> {
        let (mut weights, mut bias) = (Vec::new(), Vec::new());
        for name in names {
            weights.append(&mut self.get(&format!("{name}.weight"), &[Some(outputs), Some(inputs)])?);
            bias.append(&mut self.get(&format!("{name}.bias"), &[Some(outputs)])?);
        }
        Ok(Matrix::linear(&weights, bias))
    }

    fn norm(&self, name: &str, width: usize) -> Result<Norm, String> {
        let get = |part, older| {
            let named = |part| self.get(&format!("{name}.{part}"), &[Some(width)]);
            named(part).or_else(|error| named(older).map_err(|_| error))
        };
        Ok(Norm { scale: get("weight", "gamma")?, bias: get("bias", "beta")?, epsilon: self.epsilon })
    }
}

impl Encoder {
    /// Takes the weights from the bytes of a safetensors file, or says what is wrong with them.
    pub fn new(config: &Config, safetensors: &[u8]) -> Result<Self, String> {
        const WORDS: &str = "embeddings.word_embeddings.weight";
        config.check()?;
        let file = SafeTensors::deserialize(safetensors).map_err(|error| error.to_string())?;
        let prefix =
            file.names().iter().filter_map(|name| name.strip_suffix(WORDS)).min().unwrap_or("").into();
        let tensors = Tensors { file, prefix, epsilon: config.layer_norm_eps.unwrap_or(1e-12) };
        let (width, inner, heads) =
            (config.hidden_size, config.intermediate_size, config.num_attention_heads);
        let family = family(&config.model_type)?;

        let shape = [Some(config.max_position_embeddings), Some(width)];
        let mut positions = tensors.get("embeddings.position_embeddings.weight", &shape)?;
        if family.has_token_types {
            // Every token is of the first type.
            let types = tensors.get("embeddings.token_type_embeddings.weight", &[None, Some(width)])?;
            positions.iter_mut().zip(types[..width].iter().cycle()).for_each(|(sum, value)| *sum += value);
        }
        let mut relative_bias = Vec::new();
        if family.has_relative_bias {
            let buckets = tensors.get("encoder.relative_attention_bias.weight", &[Some(32), Some(heads)])?;
            let reach = config.max_position_embeddings as isize;
            let row = |head| (-reach..reach).map(|offset| buckets[bucket(offset) * heads + head]).collect();
            relative_bias = (0..heads).map(row).collect();
        }

        let layer = |index| {
            let [projections @ .., mix, after_attention, widen, narrow, after_feed] =
                family.parts.map(|part| format!("{}.{index}.{part}", family.layers));
            Ok(Layer {
                project: tensors.linear(&projections, width, width)?,
                mix: tensors.linear(&[mix], width, width)?,
                after_attention: tensors.norm(&after_attention, width)?,
                widen: tensors.linear(&[widen], width, inner)?,
                narrow: tensors.linear(&[narrow], inner, width)?,
                after_feed: tensors.norm(&after_feed, width)?,
            })
        };
        Ok(Self {
            width,
            heads,
            padding: family.counts_from_padding.then(|| config.pad_token_id.unwrap_or(1)),
            relative_bias,
            words: tensors.get(WORDS, &[Some(config.vocab_size), Some(width)])?,
            positions,
            norm: tensors.norm("embeddings.LayerNorm", width)?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, String>>()?,
        })
    }
}
