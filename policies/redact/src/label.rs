//! What the words before a number say that it is.

/// How far back a label may stand, in bytes.
const REACH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Card,
    Iban,
    Phone,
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
        let mut is_number = false;
        for word in before.rsplit(|it: char| !it.is_alphabetic()).map(str::to_ascii_lowercase) {
            match &*word {
                "my" | "our" | "his" | "her" if is_number => return Some(Self::Phone),
                "number" | "numbers" | "no" | "num" | "nr" => is_number = true,
                "" | "at" | "are" | "back" | "digits" | "here" | "her" | "him" | "is" | "it"
                | "me" | "new" | "on" | "plus" | "reads" | "s" | "that" | "the" | "us" | "was" => {}
                word => return Self::of_word(word),
            }
        }
        None
    }

    /// A key such as `cardNumber` or `order_id` goes by its last word but "number".
    pub fn of_key(key: &str) -> Option<Self> {
        let key = &key[key.ceil_char_boundary(key.len().saturating_sub(REACH))..];
        let (mut words, mut was_lower) = (String::new(), false);
        for letter in key.chars() {
            words.extend((was_lower && letter.is_ascii_uppercase()).then_some(' '));
            words.push(letter.to_ascii_lowercase());
            was_lower = letter.is_ascii_lowercase();
        }
        let mut words = words.rsplit(|it: char| !it.is_alphabetic());
        Self::of_word(
            words.find(|it| !matches!(*it, "" | "number" | "numbers" | "no" | "num" | "nr"))?,
        )
    }

    fn of_word(word: &str) -> Option<Self> {
        Some(match word {
            "amex" | "card" | "cardnumber" | "cc" | "mastercard" | "pan" | "visa" => Self::Card,
            "iban" => Self::Iban,
            "call" | "cell" | "cellphone" | "contact" | "dial" | "fax" | "landline" | "mobile"
            | "phone" | "phones" | "reach" | "ring" | "tel" | "telephone" | "whatsapp" => {
                Self::Phone
            }
            "amount" | "booking" | "case" | "code" | "confirmation" | "date" | "ean" | "id"
            | "imei" | "invoice" | "isbn" | "item" | "order" | "orders" | "price" | "receipt"
            | "ref" | "reference" | "serial" | "sku" | "ticket" | "time" | "timestamp"
            | "total" | "tracking" | "transaction" | "upc" | "version" => Self::Other,
            _ => return None,
        })
    }
}
