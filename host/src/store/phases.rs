//! The phases that have had a request.

use sqlx::AnyConnection;

use super::database::Result;
use super::values::now;
use crate::experiment::Design;

/// Notes that a phase exists and how it is now judged, and adds to its count of unrecorded requests.
pub(super) async fn write_phase(
    connection: &mut AnyConnection,
    design: &Design,
    unrecorded: u64,
) -> Result<()> {
    let Design { name, phase, .. } = design;
    let sql = "INSERT INTO phases (experiment, phase, started, design, unrecorded) VALUES ($1, $2, $3, $4, 0)
        ON CONFLICT DO NOTHING";
    let json = serde_json::to_string(design).expect("a design is plain data");
    sqlx::query(sql)
        .bind(name)
        .bind(phase)
        .bind(now())
        .bind(&json)
        .execute(&mut *connection)
        .await?;
    // Apart from the insert, which then locks no row that every replica needs.
    let sql = "UPDATE phases SET design = $3 WHERE experiment = $1 AND phase = $2 AND design <> $3";
    sqlx::query(sql).bind(name).bind(phase).bind(json).execute(&mut *connection).await?;
    if unrecorded > 0 {
        let sql =
            "UPDATE phases SET unrecorded = unrecorded + $3 WHERE experiment = $1 AND phase = $2";
        sqlx::query(sql).bind(name).bind(phase).bind(unrecorded as i64).execute(connection).await?;
    }
    Ok(())
}
