"""What the analyser knows about English. Text in other languages passes through unharmed."""

import re

# They count for little in a query, unless they are written as names.
_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can could did do does
doing during each for from had has have having he her here hers herself him himself his how i if in into is it its
itself just kind kinds many me might more most much my myself no nor not of off on once only or other our ours out over
own same shall she should so some sort such than that the their theirs them themselves then there these they this those
through to too type types up us very was we were what when where which while who whom whose why will with would you
your yours yourself
"""

# What a suffix stripper can't join. The first of each group is the plain form.
_IRREGULAR = """
become,became begin,began,begun break,broke,broken bring,brought build,built buy,bought catch,caught child,children
choose,chose,chosen come,came draw,drew,drawn drink,drank drive,drove,driven eat,ate,eaten fall,fell,fallen feed,fed
feel,felt fight,fought find,found fly,flew,flown foot,feet forget,forgot,forgotten get,got,gotten give,gave,given
go,went,gone,goes grow,grew,grown hear,heard hold,held keep,kept know,knew,known lead,led learn,learnt lose,lost
make,made man,men mean,meant meet,met pay,paid ride,rode,ridden run,ran say,said see,saw,seen sell,sold send,sent
shoot,shot sing,sang,sung sit,sat sleep,slept speak,spoke,spoken spend,spent steal,stole,stolen swim,swam
take,took,taken teach,taught tell,told think,thought throw,threw,thrown tooth,teeth understand,understood
wear,wore,worn win,won woman,women write,wrote,written
"""

STOP_WORDS = frozenset(_STOP_WORDS.split())
PLAIN_FORMS = {form: group.split(",")[0] for group in _IRREGULAR.split() for form in group.split(",")}

_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTHS = "january february march april may june july august september october november december"
_TIMES = "yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year years"
WEEKDAYS, MONTHS = _WEEKDAYS.split(), _MONTHS.split()
TIME_WORDS = frozenset([*_TIMES.split(), *WEEKDAYS, *MONTHS]) - {"may"}
FIRST_PERSON = frozenset(("i", "my", "me", "we", "our"))
ASKS_WHEN = re.compile(r"\s*(when|how long|(in |on )?(what|which) (year|month|week|day|date|time))\b", re.IGNORECASE)
ASKS_ABOUT_ANSWER = re.compile(
    r"\b(?:(?:did|didn['’]t|have|had) you|you(?:['’]ve| have| had)? (?:\w{2,}[^\We]ed|said|told|gave|wrote|sent|made)"
    r"|your (?:\w+ )?(?:advice|answer|explanation|idea|recommendation|reply|suggestion|tip)s?)\b",
    re.IGNORECASE,
)

_SMALL_TALK = """
afternoon alright amazing appreciate awesome bye cheers cool day evening fine go going good goodbye goodnight got great
ha haha hello help hey hi hmm later let lol lot morning nice night nope now oh ok okay perfect please really right
see sorry sounds sure thank thanks thing things thx today well welcome wow yeah yep yes yo
"""
SMALL_TALK = frozenset(_SMALL_TALK.split())
# With a period and nothing else, these ask for all that was said in it.
_TALK = "ask chat conversation discuss happen mention message remember say speak talk tell write"
TALK = frozenset(_TALK.split())
