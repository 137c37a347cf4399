"""Generates simulated students and their study habits."""

from dataclasses import dataclass
from itertools import product
from random import Random

_GIVEN_NAMES = (
    "Aisha Amara Aoife Arjun Camila Chen Daniel Elena Emeka Fatima Hana Ines Isaac Jonas Kenji Layla Liam Lucia Mateo "
    "Maya Mei Nadia Niamh Noah Omar Priya Rafael Sara Sean Sofia Tariq Tomas Yara Yuki Zoe"
)
_FAMILY_NAMES = (
    "Adeyemi Almeida Andersen Byrne Castillo Costa Doyle Farouk Fischer Garcia Haddad Ito Kaur Kelly Kim Kowalski "
    "Mensah Moreau Murphy Nguyen Novak Okafor Patel Rossi Sato Silva Walsh Wang Yilmaz Zhang"
)
SECTIONS = ("Group A", "Group B", "Group C")

# Profile -> (frequency in percent, mean diligence, mean ability, whether the student disengages).
_STUDENT_PROFILES = {
    "steady": (48, 0.88, 0.45, False),
    "strong": (14, 0.97, 1.5, False),
    "high effort, low ability": (9, 0.96, -1.2, False),
    "low effort, high ability": (6, 0.55, 1.2, False),
    "irregular": (10, 0.58, -0.3, False),
    "disengaging": (11, 0.82, -0.1, True),
    "inactive": (2, 0.0, 0.0, False),
}


@dataclass(frozen=True)
class SimulatedStudent:
    key: str
    name: str
    section: str
    diligence: float  # probability of doing a week's work
    ability: float
    preferred_hour: float  # mean start of a study session
    is_procrastinator: bool
    is_guesser: bool
    first_week: int
    disengagement_week: int | None

    @property
    def email(self) -> str:
        return f"{self.name.lower().replace(' ', '.')}@sample.example"

    def compute_effort(self, week: int) -> float:
        if week < self.first_week:
            return 0
        decay_weeks = 0 if self.disengagement_week is None else max(0, week - self.disengagement_week + 1)
        return float(self.diligence * 0.4**decay_weeks)


def generate_students(random: Random, count: int) -> list[SimulatedStudent]:
    names = random.sample(list(product(_GIVEN_NAMES.split(), _FAMILY_NAMES.split())), count)
    profiles = [profile for profile in _STUDENT_PROFILES.values() for _ in range(profile[0])]
    random.shuffle(profiles)
    students = []
    for index, name in enumerate(names):
        _, diligence, ability, disengages = profiles[index % len(profiles)]
        student = SimulatedStudent(
            key=str(1001 + index),
            name=" ".join(name),
            section=SECTIONS[index % len(SECTIONS)],
            diligence=min(0.99, diligence * random.uniform(0.92, 1.08)),
            ability=random.gauss(ability, 0.45),
            preferred_hour=random.uniform(9, 20),
            is_procrastinator=random.random() < 0.3,
            is_guesser=random.random() < (0.3 if ability < 0 else 0.03),
            first_week=int(random.random() < 0.04),
            disengagement_week=random.randint(2, 7) if disengages else None,
        )
        students.append(student)
    return students
