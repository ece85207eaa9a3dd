//! What a block's rows add to the count ledger and the field catalogue.

use brainlake_sql::{
    Catalogue, Generation, Kind, RecordKind, Result, Text, Traits, Value, Visibility, system,
};
use hashbrown::HashMap;

use super::{Block, Column, Rows};
use crate::ledger::Class;

impl Block {
    /// The whole lane of one of the engine's text fields.
    pub fn text_lane(&self, name: &str) -> Result<Column> {
        let lane = self.lanes(name, &Rows::Range(0..self.len()), |kind| kind == Kind::Str)?.pop();
        Ok(lane.map_or(Column::Absent(self.len()), |(_, column)| column))
    }

    /// How many rows have each field with each kind of value.
    pub fn census(&self) -> Result<Vec<(Text, Kind, usize)>> {
        let loose = self.loose()?;
        let mut counts = Vec::new();
        for (name, cells) in loose {
            let of_kind = |kind| {
                (Text::clone(name), kind, cells.iter().filter(|(_, value)| value.kind() == kind).count())
            };
            counts.extend(Kind::ALL.map(of_kind).into_iter().filter(|(.., count)| *count > 0));
        }
        let parsed: Vec<usize> = self.layout().loose_slots().collect();
        for slot in self.layout().key_slots().filter(|slot| !parsed.contains(slot)) {
            let (lane, count) = (self.layout().lane(slot), self.column(slot)?.count());
            counts.extend((count > 0).then(|| (Text::clone(&lane.name), lane.kind, count)));
        }
        Ok(counts)
    }

    /// Sorts rows by their type, subtype and tier.
    pub fn classes(&self, kind: RecordKind, rows: &[u32]) -> Result<Vec<(Class, Vec<u32>)>> {
        let [types, subtypes, tiers] =
            [kind.type_field(), system::SUBTYPE, system::VISIBILITY].map(|name| self.text_lane(name));
        let lanes = [types?, subtypes?, tiers?];
        let names = |row: u32| [0, 1, 2].map(|lane| lanes[lane].text(row as usize));
        let uniform = lanes.iter().all(|lane| lane.count() == 0 || matches!(lane, Column::Codes(_, names) if arrow::array::Array::len(&**names) == 1 && lane.count() == lane.len()));
        let mut classes: HashMap<_, Vec<u32>> = HashMap::new();
        match rows.first() {
            Some(first) if uniform => drop(classes.insert(names(*first), rows.to_vec())),
            _ => rows.iter().for_each(|row| classes.entry(names(*row)).or_default().push(*row)),
        }
        let class = |[type_, subtype, tier]: [Option<&str>; 3]| Class {
            kind,
            type_: type_.unwrap_or_default().into(),
            subtype: subtype.map(Text::from),
            visibility: tier.and_then(Visibility::from_name).unwrap_or_default(),
        };
        let mut classes: Vec<_> = classes.into_iter().map(|(names, rows)| (class(names), rows)).collect();
        classes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(classes)
    }

    /// Enters the fields of some rows of one class in the catalogue, as first seen at `since`.
    pub fn survey(
        &self,
        class: &Class,
        rows: &[u32],
        since: Generation,
        catalogue: &mut Catalogue,
    ) -> Result<()> {
        let mut observe = |name: &str, traits| {
            catalogue.observe(class.kind, name, &class.type_, (class.visibility, since, traits))
        };
        for slot in self.layout().key_slots() {
            let (lane, column) = (self.layout().lane(slot), self.column(slot)?);
            let present = column.present();
            let mut rows = rows.iter().map(|row| *row as usize).filter(|row| present.value(*row));
            match lane.kind {
                Kind::Int => rows
                    .map(|row| Traits::of_int(column.ints()[row]))
                    .reduce(|a, b| a | b)
                    .into_iter()
                    .for_each(|traits| observe(&lane.name, traits)),
                Kind::List | Kind::Dict => {
                    let mut seen = hashbrown::HashSet::new();
                    for text in rows
                        .filter_map(|row| column.text(row))
                        .filter(|text| matches!(column, Column::Text(_)) || seen.insert(*text))
                    {
                        Value::from_tagged(text)?
                            .walk(&lane.name, &mut |name, value| observe(name, Traits::of(value)));
                    }
                }
                kind => rows.next().into_iter().for_each(|_| observe(&lane.name, Traits::of_kind(kind))),
            }
        }
        for row in rows.iter().take_while(|_| self.layout().has_rest) {
            self.rest(*row as usize)?.walk(&mut |name, value| observe(name, Traits::of(value)));
        }
        Ok(())
    }
}
