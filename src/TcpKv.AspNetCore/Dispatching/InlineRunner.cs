using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Pipes;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>Runs one connection's application code under <c>Dispatch=Inline</c>, and can say which code that is if it blocks.</summary>
internal sealed class InlineRunner
{
    [ThreadStatic]
    private static InlineRunner? _current;

    // The state of the continuation, and then the request that it has reached.
    private object? _code;

    public bool IsRunningOnThisThread => _current == this;

    /// <summary>For the watchdog's warning.</summary>
    public string BlockingCode => BlockingCodeName.Of(_code);

    /// <summary>Lets the watchdog name the endpoint, if this thread is a loop and the request blocks it. Returns whether it is one.</summary>
    public static bool NoteRequest(HttpContext request)
    {
        _current?._code = request;
        return _current is not null;
    }

    public void Run(Continuation application)
    {
        _code = application.State ?? application.Callback;
        _current = this;
        try
        {
            application.Run();
        }
        finally
        {
            _current = null;
            _code = null;
        }
    }
}
