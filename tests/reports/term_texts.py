"""Made-up messages about three subjects, in several scripts."""

import itertools

# For each language: the subjects, and what may come before and after any of them.
LANGUAGES = {
    "english": (
        ("credit card", "password", "exchange rate"),
        ("Where is the ", "I need my ", "Help with a ", "What about our "),
        (" today?", ", please.", " for me", " now!"),
    ),
    "russian": (
        ("кредитная карта", "пароль", "курс валют"),
        ("Где ", "Мне нужен ", "Вот ", "А что "),
        (" сегодня?", ", пожалуйста.", " для меня", " сейчас!"),
    ),
    "hindi": (
        ("क्रेडिट कार्ड", "पासवर्ड", "विनिमय दर"),
        ("मेरा ", "नया ", "यह ", "मुझे "),
        (" कहाँ है?", " चाहिए।", " बताइए", " आज"),
    ),
    "chinese": (
        ("信用卡", "密码", "汇率"),
        ("我的", "请问", "我想查", "为什么"),
        ("在哪里？", "有问题。", "不对", "怎么办"),
    ),
    "japanese": (
        ("クレジットカード", "暗証番号", "為替"),
        ("私の", "新しい", "今日は", "なぜ"),
        ("はどこですか。", "が必要です", "を教えて", "について"),
    ),
    "thai": (
        ("บัตรเครดิต", "รหัสผ่าน", "เงินเดือน"),
        ("ขอดู", "ฉันลืม", "ทำไม", "ช่วยเช็ค"),
        ("หน่อยครับ", "อยู่ที่ไหน", "ของฉัน", "มีปัญหา"),
    ),
}


def messages(language):
    subjects, openings, endings = LANGUAGES[language]
    rows = itertools.product(enumerate(subjects), openings, endings)
    labels, texts = zip(*((n, before + subject + after) for (n, subject), before, after in rows), strict=True)
    return {"cluster": list(labels), "text": list(texts)}
