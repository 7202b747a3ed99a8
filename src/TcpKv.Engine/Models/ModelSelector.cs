using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Blocking;
using TcpKv.Engine.Models.BusyPoll;
using TcpKv.Engine.Models.EventLoop;
using TcpKv.Engine.Models.IoUring;
using TcpKv.Engine.Models.Loops;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.Engine.Models;

/// <summary>Makes the model that the options name, or the fastest one that this system permits.</summary>
internal static class ModelSelector
{
    private const string NeedsLinux = "Linux on x64 or arm64";

    public static Model Create(ServerContext server)
    {
        TcpServerOptions options = server.Options;
        try
        {
            Model model = options.Model == IoModel.Auto ? Choose(server) : Create(server, options.Model);
            server.Log.ModelInUse(options.Model.ToString(), server.Admission.MaxConnections);
            return model;
        }
        catch (TcpServerStartException refusal)
        {
            StartReport.Refused(refusal.Message);
            throw;
        }
    }

    private static Model Choose(ServerContext server)
    {
        if (!Libc.IsSupportedLinux) return Chosen(IoModel.EventLoop, $"the faster models need {NeedsLinux}");
        try
        {
            return Chosen(IoModel.IoUring, "it makes the fewest system calls, and this system permits it");
        }
        catch (TcpServerStartException refusal)
        {
            return Chosen(IoModel.MultiLoop, refusal.GetBaseException().Message);
        }

        Model Chosen(IoModel kind, string why)
        {
            Model model = Create(server, kind);
            server.Options.Model = kind;
            server.Log.AutoChose(kind, why);
            return model;
        }
    }

    private static Model Create(ServerContext server, IoModel kind) => kind switch
    {
        IoModel.ThreadPerConnection => new ThreadPerConnectionModel(server),
        IoModel.EventLoop => new EventLoopModel(server),
        IoModel.Sequential => new SequentialModel(server),
        IoModel.ThreadPool => new ThreadPoolModel(server),
        IoModel.BusyPoll => new BusyPollModel(server),
        IoModel.Kestrel => server.Options.CreateKestrelModel?.Invoke(server) ?? throw new TcpServerStartException(
            "The Kestrel model needs the package TcpKv.AspNetCore, and this line: builder.Services.AddTcpServer().AddKestrelModel();"),
        _ when !Libc.IsSupportedLinux => throw new TcpServerStartException($"The {kind} model needs {NeedsLinux}. Use Auto, or EventLoop."),
        _ => CreateLoops(server, kind),
    };

    private static LoopModel CreateLoops(ServerContext server, IoModel kind)
    {
        try
        {
            return new LoopModel(server, model => kind == IoModel.IoUring ? new RingLoop(model)
                : server.Options.SharesLoops ? new SharedEpollLoop(model) : new EpollLoop(model));
        }
        catch (IOException error)
        {
            throw new TcpServerStartException($"The {kind} model can't run: {error.Message}. Auto picks a model that can.", error);
        }
    }
}
