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

    /// <summary>
    /// Off for a test that has to wait for a timer, or that is about the handler and not about moving bytes. That leaves out the models
    /// which differ from another only in how they accept or in the size of their buffers, and runs TLS on one model.
    /// </summary>
    public bool Variants { get; set; } = true;

    public override IEnumerable<object[]> GetData(MethodInfo testMethod)
    {
        List<string> models = [.. Contenders.Production, nameof(IoModel.BusyPoll), Contenders.Kestrel];
        if (Variants && models.Contains(Contenders.IoUring)) models.AddRange(ScriptServer.TinyRing, ScriptServer.OlderRing);
        if (Variants && Clients == 1) models.Add(nameof(IoModel.Sequential));
        if (Variants && Clients <= Engine.Models.Blocking.ThreadPoolModel.ThreadsPerPort) models.Add(nameof(IoModel.ThreadPool));
        if (Tls) models.AddRange(Contenders.Production.Skip(Variants ? 0 : Contenders.Production.Count - 1).Select(model => model + ScriptServer.OverTls));
        return models.Select(model => new object[] { model });
    }
}
