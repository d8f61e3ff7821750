<?php
// Every request belongs to one session, whose file PHP keeps locked until the request ends.
session_id('customer');
session_start();
if (isset($_GET['inventory'])) {
    file_get_contents("http://{$_GET['inventory']}/");
}
echo getmypid(), "\n";
