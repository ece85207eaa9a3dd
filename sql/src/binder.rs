//! Resolves the names in a question to the columns of a scan.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::ArrayRef,
        datatypes::{DataType, Field, Schema, SchemaRef},
    },
    config::ConfigOptions,
    logical_expr::{ColumnarValue, Volatility, create_udf},
    physical_expr::{PhysicalExpr, ScalarFunctionExpr, expressions::Column},
};
use indexmap::IndexMap;

use crate::{
    Catalogue, Error, ErrorKind, Input, Kind, RecordKind, Result, Scope, Shape, Text, Traits, system,
};

pub type Expr = Arc<dyn PhysicalExpr>;

/// Named scan columns. Expressions refer to them by position.
#[derive(Clone, Debug, Default)]
pub struct Inputs(IndexMap<Text, Input>);

impl Inputs {
    /// Adds a column, unless the name is there already, and refers to it.
    pub fn add(&mut self, name: &str, input: Input) -> Expr {
        Arc::new(Column::new(name, self.insert(name.into(), input)))
    }

    fn insert(&mut self, name: Text, input: Input) -> usize {
        let entry = self.0.entry(name);
        let index = entry.index();
        entry.or_insert(input);
        index
    }

    pub fn at(&self, index: usize) -> Result<(&Text, &Input)> {
        self.0.get_index(index).ok_or_else(|| Error::internal(format!("a scan has no column {index}")))
    }

    pub fn get(&self, name: &str) -> Option<&Input> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Text, &Input)> {
        self.0.iter()
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.iter().map(|(name, input)| input.field(name)).collect::<Vec<_>>()))
    }
}

/// Applies a function of ours to one column, as a DataFusion expression.
pub fn call(
    name: &str,
    argument: Expr,
    from: DataType,
    to: DataType,
    function: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    static OPTIONS: std::sync::LazyLock<Arc<ConfigOptions>> = std::sync::LazyLock::new(Arc::default);
    let body = move |arguments: &[ColumnarValue]| {
        Ok(function(&ColumnarValue::values_to_arrays(arguments)?[0])?.into())
    };
    let udf = create_udf(name, vec![from], to.clone(), Volatility::Immutable, Arc::new(body));
    Arc::new(ScalarFunctionExpr::new(
        name,
        Arc::new(udf),
        vec![argument],
        Arc::new(Field::new(name, to, true)),
        Arc::clone(&OPTIONS),
    ))
}

/// Collects the columns that one question needs.
#[derive(Clone)]
pub struct Binder<'a> {
    catalogue: &'a Catalogue,
    pub scope: Scope,
    pub inputs: Inputs,
    /// Accepts bare names that no row has carried, for a question that is asked again and again.
    pub lenient: bool,
}

impl<'a> Binder<'a> {
    pub fn new(catalogue: &'a Catalogue, mut scope: Scope) -> Self {
        if let Some(types) = &mut scope.types {
            types.sort();
        }
        Self { catalogue, scope, inputs: Inputs::default(), lenient: false }
    }

    /// Whether a row outside the scope's tiers could turn up.
    pub(crate) fn hides(&self) -> bool {
        self.catalogue.hides(self.scope.kind, self.scope.tiers)
    }

    fn scalars(&self) -> impl Iterator<Item = &'static str> + use<> {
        system::leading(self.scope.kind).iter().copied().chain(system::SCALARS)
    }

    /// Refuses a name that a filter, an ordering or an aggregate cannot mean. With `lenient`, a
    /// bare name need not have been seen.
    pub fn check(&self, name: &str, lenient: bool) -> Result<()> {
        let resolves = if system::is_reserved(name) {
            self.scalars().any(|scalar| scalar == name) || name == system::RETENTION
        } else {
            lenient || self.lenient || self.catalogue.knows(name) || self.catalogue.is_empty()
        };
        if resolves { Ok(()) } else { Err(self.unresolvable(name)) }
    }

    fn unresolvable(&self, name: &str) -> Error {
        let scope = Scope { types: None, generation: i64::MAX, ..self.scope };
        let users = self
            .catalogue
            .in_scope(&scope)
            .map(|(name, _)| &**name)
            .filter(|name| !system::is_reserved(name));
        let simplify = |name: &str| {
            name.trim_start_matches("system.")
                .chars()
                .filter(|c| *c != '_')
                .take(64)
                .collect::<String>()
                .to_lowercase()
        };
        // The first measure misses a swap in a short name, and the second a name that is cut short.
        let likeness =
            |a: &str, b: &str| strsim::jaro_winkler(a, b) + strsim::normalized_damerau_levenshtein(a, b);
        let wanted = simplify(name);
        let mut scored: Vec<(f64, &str)> = users
            .chain(self.scalars().map(|name| -> &str { name }))
            .map(|other| (likeness(&wanted, &simplify(other)), other))
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nearest: Vec<&str> = scored.into_iter().take(3).map(|(_, name)| name).collect();
        let message = match system::is_reserved(name) {
            true => format!("{name:?} is not an engine field that can be named here"),
            false => format!("no row has ever carried the field {name:?}"),
        };
        let help = format!(
            "the nearest names are {}. A bare name is your metadata, and the engine's fields are system.<name>",
            nearest.join(", ")
        );
        Error::new(ErrorKind::UnresolvableField, message, help)
            .with("field", name)
            .with("suggestions", nearest.into_iter().map(Into::into).collect::<Vec<_>>())
    }

    /// What the field has held within the scope.
    pub fn traits(&self, name: &str) -> Traits {
        let usual = match name {
            system::CREATED_AT | system::UPDATED_AT => Kind::DateTime,
            system::CONFIDENCE | system::WEIGHT => Kind::Float,
            _ if system::is_reserved(name) => Kind::Str,
            _ => return self.catalogue.traits(name, &self.scope).unwrap_or_default(),
        };
        self.catalogue.traits(name, &self.scope).unwrap_or(Traits::of_kind(usual))
    }

    /// The field in a given shape. The engine's fixed columns have only their own.
    pub fn input(name: &str, shape: Shape) -> Input {
        Input::builtin(name).unwrap_or_else(|| Input::Field(name.into(), shape))
    }

    /// Refers to the field in a given shape, and gives the column's type.
    pub fn column(&mut self, name: &str, shape: Shape) -> (Expr, DataType) {
        let label = match &shape {
            _ if Input::builtin(name).is_some() => name.to_owned(),
            Shape::Only(kind) => format!("{name}:{}", kind.name()),
            other => format!("{name}:{other:?}"),
        };
        let input = Self::input(name, shape);
        let data_type = input.data_type();
        (self.inputs.add(&label, input), data_type)
    }

    /// The shape in which the field sorts by the ordering law.
    pub fn sort_shape(&self, name: &str) -> Shape {
        match self.traits(name).shape() {
            Shape::List(_) | Shape::Json => Shape::SortKey,
            Shape::Empty => Shape::Only(Kind::Int),
            shape => shape,
        }
    }

    /// The columns of a whole table: ids and types, the user's fields, then the engine's.
    pub fn table(&self, versions: bool) -> Inputs {
        let mut table = Inputs::default();
        self.extend(&mut table, system::leading(self.scope.kind));
        if versions {
            self.extend(&mut table, &system::SPAN);
        }
        for (name, traits) in self
            .catalogue
            .in_scope(&self.scope)
            .filter(|(name, traits)| !system::is_reserved(name) && !traits.is_branch())
        {
            table.insert(Text::clone(name), Input::Field(Text::clone(name), traits.shape()));
        }
        self.extend(&mut table, &[system::TEXT]);
        self.extend(&mut table, &system::SCALARS);
        match self.scope.kind {
            RecordKind::Entity if versions => {}
            RecordKind::Entity => self.extend(&mut table, &[system::SCORE]),
            RecordKind::Relation => self.extend(&mut table, &[system::EVIDENCE]),
        }
        table
    }

    /// Adds as columns those of some fields that rows only carry later, so that a query which runs
    /// now runs on any earlier generation too.
    pub fn add_later_fields(&mut self, names: &[String]) {
        let ever = Scope { generation: i64::MAX, ..self.scope.clone() };
        for name in names.iter().filter(|name| !system::is_reserved(name)) {
            if let Some(traits) = self.catalogue.traits(name, &ever).filter(|traits| !traits.is_branch()) {
                self.inputs.insert(name.as_str().into(), Self::input(name, traits.shape()));
            }
        }
    }

    /// The columns of a table cut down to `fields`. A dict stands for the fields within it.
    pub fn projection(&self, fields: &[Text]) -> Inputs {
        let mut table = Inputs::default();
        for name in fields {
            if !self.traits(name).is_branch() {
                self.extend(&mut table, &[name]);
                continue;
            }
            let inside = |other: &str| other.strip_prefix(&**name).is_some_and(|rest| rest.starts_with('.'));
            for (leaf, _) in self
                .catalogue
                .in_scope(&self.scope)
                .filter(|(other, traits)| inside(other) && !traits.is_branch())
            {
                self.extend(&mut table, &[leaf]);
            }
        }
        table
    }

    /// The stored names behind the `fields` of a read, after those that ride on every record.
    pub fn projected(&self, fields: &[impl AsRef<str>]) -> Result<Vec<Text>> {
        let always: &[&str] = match self.scope.kind {
            RecordKind::Entity => &[system::ID],
            RecordKind::Relation => {
                &[system::ID, system::SOURCE, system::VERB, system::TARGET, system::SUBTYPE]
            }
        };
        let stored = |name: &str| match (name, self.scope.kind) {
            (system::TEXT, _) | ("system.data", RecordKind::Relation) => Ok(system::TEXT.into()),
            (system::SCORE, RecordKind::Entity) | (system::EVIDENCE, RecordKind::Relation) => Ok(name.into()),
            _ => self.check(name, true).map(|()| name.into()),
        };
        always.iter().copied().chain(fields.iter().map(AsRef::as_ref)).map(stored).collect()
    }

    fn extend(&self, table: &mut Inputs, names: &[&str]) {
        for name in names {
            table.insert((*name).into(), Self::input(name, self.traits(name).shape()));
        }
    }
}
