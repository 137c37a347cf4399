"""Maps a function over courses, so that one course's failure does not stop the others."""

import logging
import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Self

from forewarn.db.courses.catalog import StoredCourse
from forewarn.db.database import Database
from forewarn.errors import ForewarnError, describe_failure
from forewarn.services.jobs.dask import call_single_threaded, call_with_database, open_cluster_executor
from forewarn.services.jobs.worker_process import call_in_worker_process, initialize_worker_process
from forewarn.settings import Settings

type CourseTask[T] = Callable[[Database, StoredCourse], T]

log = logging.getLogger(__name__)

MIN_COURSES_FOR_PROCESS_POOL = 6  # with fewer, starting the processes takes longer than they save


class WorkerPool:
    def __init__(
        self, settings: Settings, database: Database, course_count: int, min_count: int = MIN_COURSES_FOR_PROCESS_POOL
    ) -> None:
        """With a `course_count` below `min_count`, the tasks run in one thread of this process."""
        self.failures: dict[StoredCourse, str] = {}
        self._settings, self._database = settings, database
        self._use_processes = settings.nightly_workers > 1 and course_count >= min_count
        self._exit_stack = ExitStack()
        self._executor = self._create_executor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def map[T](self, task: CourseTask[T], courses: Sequence[StoredCourse]) -> Iterator[tuple[StoredCourse, T]]:
        return self.run_tasks(dict.fromkeys(courses, task))

    def run_tasks[T](self, tasks: Mapping[StoredCourse, CourseTask[T]]) -> Iterator[tuple[StoredCourse, T]]:
        """Yields the results in the order of `tasks`. A course whose task raises is added to `failures` instead."""

        def submit(executor: Executor, course: StoredCourse) -> Future[T]:
            if isinstance(executor, ProcessPoolExecutor):
                return executor.submit(call_in_worker_process, tasks[course], course)
            if isinstance(executor, ThreadPoolExecutor):
                return executor.submit(call_single_threaded, tasks[course], self._database, course)
            return executor.submit(call_with_database, tasks[course], self._settings, course)

        futures = {course: submit(self._executor, course) for course in tasks}
        for course in tasks:
            future = futures.pop(course)
            if isinstance(future.exception(), BrokenExecutor):
                # A dead process (e.g. out of memory) fails every future. Retry in a separate pool to isolate the cause.
                future = submit(self._create_executor(), course)
                wait([future])
                self._exit_stack.close()
                self._executor = self._create_executor()
            yield from self._collect_result(course, future)

    def release_processes(self) -> None:
        """Frees the memory of the worker processes. `map` starts new ones."""
        if isinstance(self._executor, ProcessPoolExecutor):
            self._exit_stack.close()
            self._executor = self._create_executor()

    def _collect_result[T](self, course: StoredCourse, future: Future[T]) -> Iterator[tuple[StoredCourse, T]]:
        if error := future.exception():
            self.failures[course] = describe_failure(error)
            if not isinstance(error, ForewarnError):
                log.error("The course %s failed.", course.settings.key, exc_info=error)
        else:
            yield course, future.result()

    def _create_executor(self) -> Executor:
        if self._settings.dask_scheduler:
            return self._exit_stack.enter_context(open_cluster_executor(self._settings))
        spawn_context = multiprocessing.get_context("spawn")  # polars' threads do not survive a fork
        worker_count = self._settings.nightly_workers
        pool: Executor = ThreadPoolExecutor(1)
        if self._use_processes:
            pool = ProcessPoolExecutor(worker_count, spawn_context, initialize_worker_process, (self._settings,))
        self._exit_stack.callback(pool.shutdown, cancel_futures=True)
        return pool
