using System.Reflection;
using Xunit.Sdk;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Runs a theory on every model that this system permits, textbook ones too, on tiny rings, and on the baseline.</summary>
[AttributeUsage(AttributeTargets.Method)]
internal sealed class EveryModelAttribute : DataAttribute
{
    /// <summary>How many clients the test needs served at once. Models that by design can't are left out.</summary>
    public int Clients { get; set; } = 1;

    /// <summary>Whether to run the production models over TLS too. Off for a test about the socket's own bytes.</summary>
    public bool Tls { get; set; } = true;

    public override IEnumerable<object[]> GetData(MethodInfo testMethod) =>
        Contenders.Production
            .Concat(Contenders.Production.Contains(Contenders.IoUring) ? [ScriptServer.TinyRing, ScriptServer.OlderRing] : [])
            .Concat(Contenders.Textbook)
            .Append(Contenders.Kestrel)
            .Concat(Tls ? Contenders.Production.Select(model => model + ScriptServer.OverTls) : [])
            .Where(model => model != nameof(IoModel.Sequential) || Clients == 1)
            .Where(model => model != nameof(IoModel.ThreadPool) || Clients <= Engine.Models.Blocking.ThreadPoolModel.ThreadsPerPort)
            .Select(model => new object[] { model });
}
