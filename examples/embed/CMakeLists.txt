cmake_minimum_required(VERSION 3.18)
project(embed LANGUAGES C)

find_package(shmfast 0.3 REQUIRED)
add_executable(embed embed.c)
target_link_libraries(embed PRIVATE shmfast::shmfast)
