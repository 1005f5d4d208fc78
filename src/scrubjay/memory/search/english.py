"""What the analyser knows about English. Text in other languages passes through unharmed."""

import re

_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can could d did didn do
does doesn doing don during each for from had has have having he her here hers herself him himself his how i if in into
is isn it its itself just kind kinds ll m many me might more most much my myself no nor not of off on once only or other
our ours out over own re s same shall she should so some sort such t than that the their theirs them themselves then
there these they this those through to too type types up us ve very was wasn we were what when where which while who
whom whose why will with would you your yours yourself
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

_TIME_WORDS = """
yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year years
monday tuesday wednesday thursday friday saturday sunday
january february march april june july august september october november december
"""
TIME_WORDS = frozenset(_TIME_WORDS.split())
FIRST_PERSON = frozenset(("i", "my", "me", "we", "our"))
ASKS_WHEN = re.compile(r"\s*(when|how long|(in |on )?(what|which) (year|month|week|day|date|time))\b", re.IGNORECASE)
