using System.Collections.Concurrent;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;

namespace TcpKv.Cli.Tests.Load.RequestFiles;

/// <summary>A Kestrel that counts the requests it gets, each as one line with its headers in alphabetical order.</summary>
internal sealed class ObservingServer : IDisposable
{
    private readonly ConcurrentDictionary<string, int> _seen = new();
    private readonly WebApplication _app;

    public ObservingServer()
    {
        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new());
        builder.WebHost.UseKestrelCore().ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        _app = builder.Build();
        _app.Run(async context =>
        {
            using var reader = new StreamReader(context.Request.Body);
            string target = context.Features.Get<Microsoft.AspNetCore.Http.Features.IHttpRequestFeature>()!.RawTarget;
            IEnumerable<string> headers = context.Request.Headers.Select(header => $"{header.Key}: {header.Value}").Order(StringComparer.OrdinalIgnoreCase);
            _seen.AddOrUpdate($"{context.Request.Method} {target} | {string.Join(" | ", headers)} | {await reader.ReadToEndAsync()}", 1, (_, count) => count + 1);

            // The reply to a HEAD states this length too, and has no body.
            context.Response.ContentLength = 2;
            await context.Response.Body.WriteAsync("ok"u8.ToArray());
        });
        _app.StartAsync().GetAwaiter().GetResult();
    }

    public int Port => new Uri(_app.Urls.Single()).Port;

    public int Total => _seen.Values.Sum();

    public Dictionary<string, int> Seen => new(_seen);

    public void Dispose() => ((IDisposable)_app).Dispose();
}
