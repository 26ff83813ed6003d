<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ruddle.interop</groupId>
  <artifactId>spring</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>Builds the starter, and with its package the two programs that use it</description>

  <modules>
    <module>../../../../clients/spring</module>
    <module>../../../../examples/spring-shop</module>
    <module>worker</module>
    <module>worker-boot3</module>
  </modules>

  <build>
    <plugins>
      <plugin>
        <groupId>com.diffplug.spotless</groupId>
        <artifactId>spotless-maven-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
    </plugins>
  </build>
</project>
