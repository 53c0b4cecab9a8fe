//! What the words beside a number say that it is.

/// How far back a label may stand, in bytes.
const REACH: usize = 64;

/// Words of scripts that are written with no spaces, or with particles joined to their words.
const UNSPACED: [(Label, &[&str]); 3] = [
    (
        Label::Phone,
        &["手机", "手機", "电话", "電話", "致电", "携帯", "전화", "휴대폰", "핸드폰", "โทร"],
    ),
    (Label::Card, &["卡号", "卡號", "信用卡", "カード", "카드"]),
    (Label::Other, &["订单", "訂單", "单号", "金额", "注文", "金額", "주문"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Card,
    Iban,
    Phone,
    Ssn,
    Version,
    /// An order, an amount, or anything else that is not personal.
    Other,
}

/// Gives the label of the number that starts at a position.
pub type Labels<'a> = dyn Fn(usize) -> Option<Label> + 'a;

impl Label {
    /// The nearest word before `at` that is not mere grammar.
    pub fn before(text: &str, at: usize) -> Option<Self> {
        let before = &text[text.ceil_char_boundary(at.saturating_sub(REACH))..at];
        // An earlier number, or its mask, has used up the words before it.
        let before = before.rsplit(|it: char| it == ']' || it.is_numeric()).next()?;
        let (mut words, mut is_number) = (words_backwards(before), false);
        while let Some(word) = words.next() {
            match &*word {
                "my" | "our" | "his" | "her" | "mi" | "mon" | "meine" | "meu" | "mio" | "mijn"
                    if is_number =>
                {
                    return Some(Self::Phone);
                }
                word if is_word_for_number(word) => is_number = true,
                word if is_grammar(word) => {}
                word => return Self::of_words(word, words.next()),
            }
        }
        None
    }

    /// Whether the line ends by saying which phone the number is, as in "781 1704 (office)".
    pub fn names_a_phone_after(text: &str, at: usize) -> bool {
        let after = text[at..text.floor_char_boundary(at + 16)].trim_start_matches([' ', '-', '(']);
        let (word, rest) =
            after.split_at(after.find(|it: char| !it.is_alphabetic()).unwrap_or(after.len()));
        ["cell", "fax", "home", "mobile", "office", "work"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(word))
            && !rest.trim_start_matches(' ').starts_with(char::is_alphabetic)
    }

    /// A key such as `cardNumber` or `order_id` goes by its last word but "number".
    pub fn of_key(key: &str) -> Option<Self> {
        let key = &key[key.ceil_char_boundary(key.len().saturating_sub(REACH))..];
        let (mut words, mut was_lower) = (String::new(), false);
        for letter in key.chars() {
            words.extend((was_lower && letter.is_ascii_uppercase()).then_some(' '));
            words.push(letter);
            was_lower = letter.is_ascii_lowercase();
        }
        let mut words = words_backwards(&words).filter(|it| !is_word_for_number(it));
        Self::of_words(&words.next()?, words.next())
    }

    /// Whether it says that the number is nobody's own.
    pub fn is_impersonal(self) -> bool {
        matches!(self, Self::Version | Self::Other)
    }

    fn of_words(last: &str, before: Option<String>) -> Option<Self> {
        match (before.as_deref(), last) {
            (Some("social"), "security") | (Some("my"), "social") => Some(Self::Ssn),
            (Some("messages"), "to") => Some(Self::Phone),
            _ => Self::of_word(last).or_else(|| Self::of_unspaced(last)),
        }
    }

    fn of_word(word: &str) -> Option<Self> {
        Some(match word {
            "amex" | "card" | "cardnumber" | "cc" | "mastercard" | "pan" | "visa" | "carta"
            | "cartão" | "carte" | "karte" | "kartennummer" | "kreditkarte" | "tarjeta"
            | "карта" | "карты" => Self::Card,
            "iban" => Self::Iban,
            "ssn" | "itin" => Self::Ssn,
            "answering" | "call" | "called" | "calling" | "cell" | "cellphone" | "contact"
            | "desk" | "dial" | "fax" | "landline" | "mobile" | "phone" | "phones" | "reach"
            | "ring" | "sms" | "tel" | "telephone" | "whatsapp" => Self::Phone,
            "appelez" | "cellulare" | "celular" | "handy" | "handynummer" | "llama" | "llámame"
            | "móvil" | "movil" | "portable" | "rufnummer" | "tél" | "telefon" | "telefone"
            | "telefonnummer" | "telefono" | "teléfono" | "telefoon" | "telefoonnummer"
            | "telemóvel" | "téléphone" | "тел" | "телефон" | "телефона" | "هاتف" | "هاتفي"
            | "फोन" | "मोबाइल" => Self::Phone,
            "version" => Self::Version,
            "amount" | "booking" | "case" | "code" | "confirmation" | "date" | "ean" | "id"
            | "imei" | "invoice" | "isbn" | "item" | "order" | "orders" | "price" | "receipt"
            | "ref" | "reference" | "serial" | "sku" | "ticket" | "time" | "timestamp"
            | "total" | "tracking" | "transaction" | "upc" => Self::Other,
            _ => return None,
        })
    }

    /// By the last of the known words in a clause.
    fn of_unspaced(clause: &str) -> Option<Self> {
        let words =
            UNSPACED.iter().flat_map(|(label, words)| words.iter().map(move |it| (it, *label)));
        let words = words.take_while(|_| !clause.is_ascii());
        let found = words.filter_map(|(word, label)| Some((clause.rfind(word)?, label)));
        // "About my order, ring" is one clause, so a word that spares a number must be close to it.
        let found =
            found.filter(|(at, label)| *label != Self::Other || clause[*at..].chars().count() <= 5);
        found.max_by_key(|(at, _)| *at).map(|(_, label)| label)
    }
}

fn words_backwards(text: &str) -> impl Iterator<Item = String> {
    text.rsplit(|it: char| !it.is_alphabetic()).filter(|it| !it.is_empty()).map(str::to_lowercase)
}

fn is_word_for_number(word: &str) -> bool {
    matches!(
        word,
        "number"
            | "numbers"
            | "no"
            | "num"
            | "nr"
            | "numero"
            | "número"
            | "numéro"
            | "nummer"
            | "номер"
            | "번호는"
            | "번호"
            | "नंबर"
    )
}

fn is_grammar(word: &str) -> bool {
    matches!(
        word,
        "at" | "are"
            | "back"
            | "digits"
            | "here"
            | "her"
            | "him"
            | "is"
            | "it"
            | "me"
            | "new"
            | "on"
            | "plus"
            | "reads"
            | "s"
            | "that"
            | "the"
            | "us"
            | "was"
    ) || matches!(
        word,
        "al" | "au"
            | "è"
            | "é"
            | "el"
            | "es"
            | "est"
            | "il"
            | "ist"
            | "lautet"
            | "le"
            | "moi"
            | "o"
            | "هو"
    )
}
