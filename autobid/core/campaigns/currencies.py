"""A first bid for a campaign that has neither a curve nor an `initial_bid`."""

from autobid.core.base.money import MICROS

# About how many units buy what a dollar does, within a factor of three. The others get one.
_UNITS_LIKE_A_DOLLAR = {
    0.0005: "XAU XPD XPT",
    0.03: "CLF UYW XAG",
    0.3: "BHD KWD OMR XAD",
    3: "AED BRL BYN GEL ILS LYD MYR PEN PGK PLN QAR RON SAR TMT TND XCD",
    10: (
        "BOB BWP CNY COU CZK DKK ERN GHS GTQ HKD LSL MAD MDL MOP MVR MXN NAD NOK SBD "
        "SCR SEK SVC SZL TJS TTD UYI ZAR"
    ),
    20: "CUP HNL SLE THB TRY TWD ZMW ZWG",
    50: (
        "AFN BDT BTN DOP EGP GMD INR KES KGS MKD MRU MUR MZN NIO PHP RUB SRD STN UAH "
        "UYU"
    ),
    100: (
        "ALL CVE DJF DZD ETB GYD HTG ISK JMD JPY LKR LRD NPR PKR RSD SYP VED "
        "VES VUV XPF YER"
    ),
    500: "AMD CRC HUF KMF KZT SDG SOS XAF XOF",
    1_000: "AOA ARS CLP IQD KPW KRW MWK NGN RWF",
    3_000: "BIF CDF COP KHR MGA MMK MNT SSP TZS UGX",
    10_000: "GNF IDR LAK PYG SLL UZS VND",
    100_000: "IRR LBP",
}
USUAL_BID_MICROS = {
    currency: round(units * MICROS)
    for units, currencies in _UNITS_LIKE_A_DOLLAR.items()
    for currency in currencies.split()
}
