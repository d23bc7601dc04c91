# Fetches the applications' libraries, builds them and lints them. Debian's packages come from `make test-tools`.
out := $(abspath ../../bin/apps)
java_programs := spring2 spring3 redisson jetcache mybatis

main_spring2 := SpringShop
main_spring3 := SpringShop
main_redisson := RedissonShop
main_jetcache := JetCacheShop
main_mybatis := MyBatisShop

# Maven runs too briefly to gain from the optimising compiler.
export MAVEN_OPTS += -XX:TieredStopAtLevel=1 -XX:+UseSerialGC

.PHONY: all $(java_programs) django rails php replay lint lint-python lint-ruby lint-php lint-tutorial
.SECONDARY:
.DELETE_ON_ERROR:

all: $(java_programs) django
$(java_programs): %: $(out)/%/java.args
django: $(out)/venv/requirements.done
rails php replay: # these need nothing more

$(out)/%/libraries: java/pom.xml
	mvn -q -B -Djansi.noreset=true -f $< -P $* dependency:build-classpath -Dmdep.outputFile=$@ -Dmdep.regenerateFile

# javac follows the main class's references, so each program gets only the sources that suit its libraries.
# The warnings that are left out concern the libraries' own jars.
$(out)/%/java.args: $(out)/%/libraries $(wildcard java/shop/*.java)
	rm -rf $(@D)/classes
	javac --release 17 -Xlint:all,-classfile,-path -Werror -proc:none -parameters \
		-cp "$$(cat $<)" -sourcepath java -d $(@D)/classes java/shop/$(main_$*).java
	echo "-cp \".:$(@D)/classes:$$(cat $<)\" shop.$(main_$*)" >$@

$(out)/venv/pyvenv.cfg:
	python3 -m venv $(@D)

$(out)/venv/%.done: python/%.txt | $(out)/venv/pyvenv.cfg
	$(@D)/bin/pip install -q --no-compile -r $<
	touch $@

$(out)/venv/requirements-lint.done: $(out)/venv/requirements.done

lint: $(java_programs) lint-python lint-ruby lint-php lint-tutorial

lint-tutorial:
	mvn -q -B -Djansi.noreset=true -f ../../docs/tutorial compile

lint-python: $(out)/venv/requirements-lint.done
	$(out)/venv/bin/ruff check -q --no-cache python
	$(out)/venv/bin/ruff format -q --no-cache --diff python
	$(out)/venv/bin/mypy --config-file python/pyproject.toml --cache-dir $(out)/mypy python

lint-ruby:
	rubocop --cache false --format quiet ruby
	ruby -e 'load Gem.bin_path("rbs", "rbs")' -- -I ruby validate --silent

lint-php:
	for file in php/*.php; do php -l $$file || exit; done
	phpcs --standard=PSR12 php
