using System.Diagnostics.Metrics;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>The first middleware. It counts each request by the kind of thread that it begins on.</summary>
internal sealed class RequestCounter(TransportSettings settings, IMeterFactory meters) : IStartupFilter
{
    private Counter<long>? _requests;

    public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app =>
    {
        if (settings.Dispatch != Dispatch.ThreadPool)
        {
            _requests = new Instruments(meters).Counter("tcpkv.dispatch.requests", "{request}", "HTTP requests, by the thread that began their handler.");
            app.Use(rest => request => Count(request, rest));
        }
        next(app);
    };

    private Task Count(HttpContext request, RequestDelegate rest)
    {
        bool isOnLoop = settings.Dispatch == Dispatch.Inline ? InlineRunner.NoteRequest(request) : PollingThread.Current is not null;
        try
        {
            _requests?.Add(1, isOnLoop ? DispatchReport.OnLoop : DispatchReport.OnPool);
        }
        catch (Exception)
        {
            // A listener has failed, which must not cost the request.
        }
        return rest(request);
    }
}
