//! Writes and finds many rows with few statements.

use std::fmt::Write;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Encode, Type};

use super::error::Result;

pub type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

/// Up to this many rows are always one statement.
pub const FEW_ROWS: usize = 32;
const MOST_ROWS: usize = 256;

/// `into` is `table (column, …)`, and `bind` gives one row's values in that order.
pub async fn insert<T>(
    connection: &mut AnyConnection,
    into: &'static str,
    on_conflict: &'static str,
    mut rows: &[T],
    bind: impl for<'q> Fn(Query<'q>, &T) -> Query<'q>,
) -> Result<()> {
    let (columns, is_sqlite) = (into.split(',').count(), connection.backend_name() == "SQLite");
    while !rows.is_empty() {
        // Each statement is a round trip, and each distinct one needs preparing.
        let length = if rows.len() <= FEW_ROWS {
            rows.len()
        } else {
            1 << rows.len().min(MOST_ROWS).ilog2()
        };
        let chunk;
        (chunk, rows) = rows.split_at(length);
        let mut sql = format!("INSERT INTO {into} VALUES (");
        for place in 0..chunk.len() * columns {
            sql += match place {
                0 => "",
                _ if place % columns == 0 => "),(",
                _ => ",",
            };
            // SQLite finds a numbered place by searching all of them.
            let written =
                if is_sqlite { sql.write_char('?') } else { write!(sql, "${}", place + 1) };
            written.expect("a string takes any text");
        }
        let query = sqlx::query(AssertSqlSafe(format!("{sql}) ON CONFLICT {on_conflict}")));
        chunk.iter().fold(query, &bind).execute(&mut *connection).await?;
    }
    Ok(())
}

/// Runs a statement that ends in the name of a column, for the rows in which that has one of these `keys`.
pub async fn among<T: for<'q> Encode<'q, Any> + Type<Any>>(
    connection: &mut AnyConnection,
    statement: &str,
    keys: &[T],
) -> Result<Vec<AnyRow>> {
    let mut rows = Vec::new();
    for keys in keys.chunks(MOST_ROWS) {
        rows.extend(with_keys(connection, statement, keys).fetch_all(&mut *connection).await?);
    }
    Ok(rows)
}

/// The same for a statement that deletes. Gives the number of rows.
pub async fn delete_among<T: for<'q> Encode<'q, Any> + Type<Any>>(
    connection: &mut AnyConnection,
    statement: &str,
    keys: &[T],
) -> Result<u64> {
    let mut count = 0;
    for keys in keys.chunks(MOST_ROWS) {
        let query = with_keys(connection, statement, keys);
        count += query.execute(&mut *connection).await?.rows_affected();
    }
    Ok(count)
}

fn with_keys<'q, T: for<'e> Encode<'e, Any> + Type<Any>>(
    connection: &AnyConnection,
    statement: &str,
    keys: &[T],
) -> Query<'q> {
    // Keys are repeated up to one of a few lengths, since each length needs preparing.
    let length = [1, 4, 16, 64].into_iter().find(|it| *it >= keys.len()).unwrap_or(MOST_ROWS);
    let places = match connection.backend_name() {
        "SQLite" => vec!["?"; length].join(","),
        _ => places(1, length),
    };
    let query = sqlx::query(AssertSqlSafe(format!("{statement} IN ({places})")));
    keys.iter().cycle().take(length).fold(query, |query, key| query.bind(key))
}

/// Tells a row from others with the same key, whichever replicas write them.
pub fn new_id() -> i64 {
    rand::random_range(0..i64::MAX)
}

/// `$first`, and those that follow it.
pub fn places(first: usize, count: usize) -> String {
    Vec::from_iter((first..first + count).map(|place| format!("${place}"))).join(", ")
}
