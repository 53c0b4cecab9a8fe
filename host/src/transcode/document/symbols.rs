//! Fonts whose codes are not those of letters.

/// What a code stands for in a `font` of symbols. Read as a letter, the µ of µg would be an m.
pub fn symbol(font: &str, code: u8) -> String {
    const SIGNS: &str = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖαβχδεφγηιϕκλµνοπθρστυϖωξψζ−≤∞↔←↑→↓°±≥×•÷≠≈√";
    let codes = (b'A'..=b'Z')
        .chain(b'a'..=b'z')
        .chain(*b"-\xA3\xA5\xAB\xAC\xAD\xAE\xAF\xB0\xB1\xB3\xB4\xB7\xB8\xB9\xBB\xD6");
    let sign = codes.zip(SIGNS.chars()).find(|it| it.0 == code).map(|it| it.1);
    let same = b" !#%&()+,./0123456789:;<=>?[]".contains(&code).then_some(code.into());
    sign.or(same)
        .filter(|_| code == b' ' || font.contains("Symbol"))
        .map_or("(symbol)".into(), String::from)
}
