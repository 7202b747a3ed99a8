// PING, ECHO, GET, SET and DEL of the Redis protocol. Try it with `redis-cli -p 7379` or `redis-benchmark -p 7379 -t get,set`.
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Redis;

var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddSingleton<Database>();
builder.Services.AddTcpServer().Listen<RedisHandler>(
    builder.Configuration.GetValue("Port", 7379), new() { Name = "Redis", MaxFrameBytes = Resp.MaxCommandBytes });
builder.Build().Run();
